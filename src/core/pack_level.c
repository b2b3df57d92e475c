/*
 * pack_level.c
 *	  Improves a layout by exchanges between a heavy group and a light one.
 *
 * An exchange moves one item, or swaps two, and leaves both groups lighter
 * than the heavy one was.  So the heaviest group never grows, and no layout
 * comes up twice.
 */
#include "core/pack_internal.h"

/* The search may look at this many items.  A count, unlike a clock, repeats. */
#define WORK_BASE 300000
#define WORK_PER_ITEM 2

/*
 * The best item to get in return is next to the ideal weight.  When topics
 * matter, this many on either side of it are worth a look.
 */
#define TOPIC_REACH 4

/* One of the two groups of an exchange, laid out for searching. */
typedef struct Side
{
	Ranked *members; /* heaviest first, and then one of no weight that stands for no item */
	int count;		 /* without that last one */
	int *per_topic;	 /* how many members each topic has, if topics matter */
} Side;

typedef struct Search
{
	Layout *layout;
	Scatter scatter;
	int64_t work; /* what is left of it */
	int *heads;
	Side heavy;
	Side light;
} Search;

typedef struct Exchange
{
	int give;	  /* the item that leaves the heavy group */
	int take;	  /* the item that enters it, or NONE */
	int pairs;	  /* the change in the number of (topic, group) pairs */
	int64_t gain; /* by how much the heavier of the two groups falls */
} Exchange;

static Side
side_create(const Layout *layout)
{
	return (Side){.members = host_alloc((size_t) layout->nitems + 1, sizeof(Ranked)),
				  .per_topic = host_alloc((size_t) layout->ntopics, sizeof(int))};
}

static void
side_free(Side *side)
{
	host_free(side->members);
	host_free(side->per_topic);
}

static void
count_topics(const Search *search, Side *side, int change)
{
	if (search->scatter == SCATTER_IGNORED)
		return;
	for (int i = 0; i < side->count; i++)
		side->per_topic[search->layout->items[side->members[i].index].topic] += change;
}

static void
side_load(Search *search, Side *side, int group)
{
	const Item *items = search->layout->items;

	count_topics(search, side, -1);
	side->count = 0;
	for (int i = search->heads[group]; i != NONE; i = items[i].next)
		side->members[side->count++] = (Ranked){items[i].weight, i};
	side->members[side->count] = (Ranked){0, NONE};
	count_topics(search, side, 1);
	search->work -= side->count + 1;
}

static int
pairs_added_by_move(int topic, const Side *from, const Side *to)
{
	return (to->per_topic[topic] == 0) - (from->per_topic[topic] == 1);
}

static int
pairs_added(const Search *search, int give, int take)
{
	const Item *items = search->layout->items;
	int added;

	if (search->scatter == SCATTER_IGNORED ||
		(take != NONE && items[give].topic == items[take].topic))
		return 0;

	added = pairs_added_by_move(items[give].topic, &search->heavy, &search->light);
	if (take != NONE)
		added += pairs_added_by_move(items[take].topic, &search->light, &search->heavy);
	return added;
}

/* Keeps the better of an exchange and the best so far: fewest pairs, then most gain. */
static inline void
consider(const Search *search, Ranked give, Ranked take, int64_t gap, Exchange *best)
{
	int64_t moved = give.weight - take.weight;
	int64_t gain = moved < gap - moved ? moved : gap - moved;
	int pairs;

	if (gain <= 0)
		return;
	pairs = pairs_added(search, give.index, take.index);
	if (pairs < best->pairs || (pairs == best->pairs && gain > best->gain))
		*best = (Exchange){give.index, take.index, pairs, gain};
}

/* The best exchange between the two sides, whose loads are "gap" apart.  No gain means none. */
static Exchange
best_exchange(Search *search, int64_t gap)
{
	const Side *light = &search->light;
	int reach = search->scatter == SCATTER_IGNORED ? 1 : TOPIC_REACH;
	Exchange best = {.pairs = (int) search->scatter};
	int ideal = 0;

	for (int i = 0; i < search->heavy.count; i++)
	{
		Ranked give = search->heavy.members[i];

		/* Moving half of the gap would make the groups equal. */
		while (ideal < light->count && light->members[ideal].weight > give.weight - gap / 2)
			ideal++;
		for (int j = ideal > reach ? ideal - reach : 0; j < ideal + reach && j < light->count; j++)
			consider(search, give, light->members[j], gap, &best);
		consider(search, give, light->members[light->count], gap, &best);
	}
	search->work -= (int64_t) search->heavy.count * reach;
	return best;
}

/* The link in a group's list that leads to an item, or to where it belongs. */
static int *
link_to(Search *search, int group, int item)
{
	int *link = &search->heads[group];

	while (*link != NONE && *link < item)
		link = &search->layout->items[*link].next;
	return link;
}

static void
move_item(Search *search, int index, int group)
{
	Item *item = &search->layout->items[index];
	int *link = link_to(search, group, index);

	*link_to(search, item->group, index) = item->next;
	item->next = *link;
	*link = index;

	search->layout->loads[item->group] -= item->weight;
	search->layout->loads[group] += item->weight;
	item->group = group;
}

/* Makes the best exchange between the group in search->heavy and another, if there is one. */
static bool
try_exchange(Search *search, int heavy, int light)
{
	const int64_t *loads = search->layout->loads;
	Exchange exchange;

	side_load(search, &search->light, light);
	exchange = best_exchange(search, loads[heavy] - loads[light]);
	if (exchange.gain == 0)
		return false;

	move_item(search, exchange.give, light);
	if (exchange.take != NONE)
		move_item(search, exchange.take, heavy);
	return true;
}

/*
 * Relieves the groups that are above the goal, heaviest first, each by one
 * exchange with the lightest group that offers one.  A group takes part once.
 *
 * A group that finds no partner ends the round, since relieving lighter ones
 * does nothing for the heaviest.  But while the round has changed nothing it
 * goes on, because an exchange between others may give that group a partner.
 * Returns whether anything changed.
 */
static bool
run_round(Search *search, Ranked *ranking, int64_t goal)
{
	int lightest = search->layout->ngroups - 1;
	bool changed = false;

	pack_rank_groups(search->layout, ranking);
	search->work -= search->layout->ngroups;

	for (int heavy = 0; heavy < lightest && ranking[heavy].weight > goal; heavy++)
	{
		int light = lightest;

		host_check_interrupts();
		side_load(search, &search->heavy, ranking[heavy].index);
		for (; light > heavy; light--)
		{
			if (search->work <= 0)
				return false;
			if (try_exchange(search, ranking[heavy].index, ranking[light].index))
				break;
			pack_tick(light);
		}

		if (light > heavy)
		{
			for (; light < lightest; light++)
				ranking[light] = ranking[light + 1];
			lightest--;
			changed = true;
		}
		else if (changed)
			break;
	}
	return changed;
}

/* Exchanges items until no group is above the goal, none can be relieved, or the work is spent. */
void
pack_level(Layout *layout, int64_t goal, Scatter scatter)
{
	Search search = {.layout = layout, .scatter = scatter};
	Ranked *ranking;

	if (pack_heaviest(layout) <= goal)
		return;

	search.work = WORK_BASE + WORK_PER_ITEM * (int64_t) layout->nitems;
	search.heads = pack_list_groups(layout);
	search.heavy = side_create(layout);
	search.light = side_create(layout);
	ranking = host_alloc((size_t) layout->ngroups, sizeof(Ranked));

	while (run_round(&search, ranking, goal))
		;

	host_free(ranking);
	side_free(&search.light);
	side_free(&search.heavy);
	host_free(search.heads);
}
