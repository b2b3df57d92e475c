/*
 * pack_topic.c
 *	  The "by_topic" packer, which keeps each topic in few groups.
 *
 * The balanced packer shows how light the heaviest group can be.  With a
 * little more than that as the capacity of a group, topics are poured into
 * groups one at a time.  Exchanges then repair what overflowed, first those
 * that scatter no topic.
 */
#include "core/pack_internal.h"

#include <string.h>

/* How far the heaviest group may exceed the balanced packer's: one part in so many. */
#define SLACK_POURED 1000  /* the capacity that pouring aims at */
#define SLACK_REPAIRED 100 /* above this, a lighter group is worth scattering a topic */
#define SLACK_ACCEPTED 20  /* above this, the balanced layout is used instead */

/* The items by topic: those of topic t are members[starts[t] .. starts[t + 1]), heaviest first. */
typedef struct TopicIndex
{
	int *members;
	int *starts;
} TopicIndex;

static TopicIndex
index_topics(const Layout *layout)
{
	TopicIndex index = {.members = host_alloc((size_t) layout->nitems, sizeof(int)),
						.starts = host_alloc((size_t) layout->ntopics + 1, sizeof(int))};

	for (int i = 0; i < layout->nitems; i++)
		index.starts[layout->items[i].topic]++;
	for (int topic = 0; topic < layout->ntopics; topic++)
		index.starts[topic + 1] += index.starts[topic];
	for (int i = layout->nitems - 1; i >= 0; i--)
		index.members[--index.starts[layout->items[i].topic]] = i;
	return index;
}

static int
count_pairs(const Layout *layout, const TopicIndex *index)
{
	int *last_topic = host_alloc((size_t) layout->ngroups, sizeof(int)); /* counted from 1 */
	int pairs = 0;

	for (int i = 0; i < layout->nitems; i++)
	{
		const Item *item = &layout->items[index->members[i]];

		pairs += last_topic[item->group] != item->topic + 1;
		last_topic[item->group] = item->topic + 1;
	}
	host_free(last_topic);
	return pairs;
}

/*
 * Fills the lightest group with a topic's items, then the next lightest, until
 * none is left.  A group gets the heaviest item even if it overflows, more of
 * the heaviest while they fit, and the lightest to top it up.
 */
static void
pour_topic(Layout *layout, Ranked *heap, const int *members, int count, int64_t capacity)
{
	Item *items = layout->items;
	int first = 0;
	int last = count - 1;

	while (first <= last)
	{
		int64_t room = capacity - heap[0].weight;
		int64_t poured = 0;

		while (first <= last)
		{
			Item *item;

			if (poured == 0 || poured + items[members[first]].weight <= room)
				item = &items[members[first++]];
			else if (poured + items[members[last]].weight <= room)
				item = &items[members[last--]];
			else
				break;
			item->group = heap[0].index;
			poured += item->weight;
			pack_tick(last - first + 2);
		}
		pack_heap_add(layout, heap, poured);
	}
}

/*
 * Topics go in the order of their heaviest items.  Those that are hard to fit
 * come while there is room, and the fine-grained ones fill what they leave.
 */
static void
pour_topics(Layout *layout, const TopicIndex *index, int64_t capacity)
{
	Ranked *heap;

	memset(layout->loads, 0, (size_t) layout->ngroups * sizeof(int64_t));
	heap = pack_heap_create(layout);
	for (int i = 0; i < layout->nitems; i++)
	{
		const int *start = &index->starts[layout->items[i].topic];

		pack_tick(i);
		if (index->members[start[0]] == i)
			pour_topic(layout, heap, index->members + start[0], start[1] - start[0], capacity);
	}
	host_free(heap);
}

static int *
save_groups(const Layout *layout)
{
	int *groups = host_alloc((size_t) layout->nitems, sizeof(int));

	for (int i = 0; i < layout->nitems; i++)
		groups[i] = layout->items[i].group;
	return groups;
}

static void
restore_groups(Layout *layout, const int *groups)
{
	memset(layout->loads, 0, (size_t) layout->ngroups * sizeof(int64_t));
	for (int i = 0; i < layout->nitems; i++)
	{
		layout->items[i].group = groups[i];
		layout->loads[groups[i]] += layout->items[i].weight;
	}
}

/* Places the items of a layout whose groups are empty. */
void
pack_by_topic(Layout *layout)
{
	TopicIndex index = index_topics(layout);
	int *balanced_groups;
	int balanced_pairs;
	int64_t balanced;

	pack_balanced(layout);
	balanced_groups = save_groups(layout);
	balanced_pairs = count_pairs(layout, &index);
	balanced = pack_heaviest(layout);

	pour_topics(layout, &index, balanced + balanced / SLACK_POURED);
	pack_level(layout, balanced + balanced / SLACK_POURED, SCATTER_NONE);
	pack_level(layout, balanced + balanced / SLACK_REPAIRED, SCATTER_ONE);
	pack_level(layout, balanced + balanced / SLACK_REPAIRED, SCATTER_TWO);

	if (pack_heaviest(layout) > balanced + balanced / SLACK_ACCEPTED ||
		count_pairs(layout, &index) >= balanced_pairs)
		restore_groups(layout, balanced_groups);

	host_free(balanced_groups);
	host_free(index.starts);
	host_free(index.members);
}
