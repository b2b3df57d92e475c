/*
 * pack_order.c
 *	  The orders that the packers keep items and groups in.
 */
#include "core/pack_internal.h"

#include <string.h>

#define DIGIT_BITS 8
#define DIGIT_VALUES (1 << DIGIT_BITS)

/* Below this, clearing the counters of a radix sort costs more than the sort saves. */
#define RADIX_SORT_MIN 64

static void
insertion_sort(Ranked *entries, int count)
{
	for (int i = 1; i < count; i++)
	{
		Ranked entry = entries[i];
		int place = i;

		for (; place > 0 && entries[place - 1].weight < entry.weight; place--)
			entries[place] = entries[place - 1];
		entries[place] = entry;
	}
}

static void
sort_by_digit(const Ranked *from, Ranked *to, int count, int shift)
{
	int places[DIGIT_VALUES] = {0};
	int end = count;

	for (int i = 0; i < count; i++)
		places[(from[i].weight >> shift) % DIGIT_VALUES]++;
	for (int digit = 0; digit < DIGIT_VALUES; digit++)
	{
		end -= places[digit];
		places[digit] = end;
	}
	for (int i = 0; i < count; i++)
		to[places[(from[i].weight >> shift) % DIGIT_VALUES]++] = from[i];
}

/* Puts the heaviest first, in linear time.  Entries of equal weight keep their order. */
void
pack_sort(Ranked *entries, int count)
{
	Ranked *scratch;
	Ranked *sorted = entries;
	int64_t varying = 0;

	if (count < RADIX_SORT_MIN)
	{
		insertion_sort(entries, count);
		return;
	}

	for (int i = 1; i < count; i++)
		varying |= entries[i].weight ^ entries[0].weight;

	scratch = host_alloc((size_t) count, sizeof(Ranked));
	for (int shift = 0; shift < 64; shift += DIGIT_BITS)
	{
		Ranked *other = sorted == entries ? scratch : entries;

		if ((varying >> shift) % DIGIT_VALUES == 0)
			continue;
		host_check_interrupts();
		sort_by_digit(sorted, other, count, shift);
		sorted = other;
	}
	if (sorted != entries)
		memcpy(entries, sorted, (size_t) count * sizeof(Ranked));
	host_free(scratch);
}

/* Fills "ranking" with the groups, heaviest first. */
void
pack_rank_groups(const Layout *layout, Ranked *ranking)
{
	for (int group = 0; group < layout->ngroups; group++)
		ranking[group] = (Ranked){layout->loads[group], group};
	pack_sort(ranking, layout->ngroups);
}

/* Stores an entry at a place in the heap, or as far below it as its weight takes it. */
static void
sift_down(Ranked *heap, int count, int place, Ranked entry)
{
	while (place < count / 2)
	{
		int child = 2 * place + 1;

		if (child + 1 < count)
			child += heap[child + 1].weight < heap[child].weight;
		if (heap[child].weight >= entry.weight)
			break;
		heap[place] = heap[child];
		place = child;
	}
	heap[place] = entry;
}

/* A heap of the groups, with the lightest in element 0. */
Ranked *
pack_heap_create(const Layout *layout)
{
	Ranked *heap = host_alloc((size_t) layout->ngroups, sizeof(Ranked));

	for (int group = layout->ngroups - 1; group >= 0; group--)
		sift_down(heap, layout->ngroups, group, (Ranked){layout->loads[group], group});
	return heap;
}

/* Adds weight to the lightest group, in the layout and in the heap. */
void
pack_heap_add(Layout *layout, Ranked *heap, int64_t weight)
{
	int group = heap[0].index;

	layout->loads[group] += weight;
	sift_down(heap, layout->ngroups, 0, (Ranked){layout->loads[group], group});
}

/* Links the items of each group, heaviest first, and returns the head of each list. */
int *
pack_list_groups(Layout *layout)
{
	int *heads = host_alloc((size_t) layout->ngroups, sizeof(int));

	for (int group = 0; group < layout->ngroups; group++)
		heads[group] = NONE;
	for (int i = layout->nitems - 1; i >= 0; i--)
	{
		layout->items[i].next = heads[layout->items[i].group];
		heads[layout->items[i].group] = i;
	}
	return heads;
}

int64_t
pack_heaviest(const Layout *layout)
{
	int64_t heaviest = 0;

	for (int group = 0; group < layout->ngroups; group++)
	{
		if (layout->loads[group] > heaviest)
			heaviest = layout->loads[group];
	}
	return heaviest;
}
