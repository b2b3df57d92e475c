/*
 * pack_balance.c
 *	  The "balanced" packer, which makes the heaviest group as light as it can.
 *
 * It puts the items, heaviest first, into the lightest group.  With k groups
 * that is within 4/3 - 1/(3k) of the optimum (Graham's bound), and the later
 * stages only improve on it.
 */
#include "core/pack_internal.h"

/*
 * Exchanges stop this close to the lower bound, as a fraction of it, for each
 * item: the more items a round looks at, the more it must have to gain.
 */
#define CLOSE_ENOUGH_PER_ITEM 1e-10

/*
 * Few items offer few exchanges, so small inputs are also searched by branch
 * and bound.  The whole tree of ten items has 142,418 nodes (the sum of the
 * Bell numbers), so up to there the answer is the optimum.
 */
#define BRANCH_MAX_ITEMS 64
#define BRANCH_MAX_NODES 150000

typedef struct Branching
{
	Layout *layout; /* holds the best layout so far */
	int64_t best;	/* its heaviest group */
	int nodes;
	int groups[BRANCH_MAX_ITEMS]; /* of each item, on the current branch */
	int64_t loads[BRANCH_MAX_ITEMS];
} Branching;

static void
place_heaviest_first(Layout *layout)
{
	Ranked *heap = pack_heap_create(layout);

	for (int i = 0; i < layout->nitems; i++)
	{
		pack_tick(i);
		layout->items[i].group = heap[0].index;
		pack_heap_add(layout, heap, layout->items[i].weight);
	}
	host_free(heap);
}

static void
adopt_branch(Branching *search)
{
	Layout *layout = search->layout;

	for (int i = 0; i < layout->nitems; i++)
		layout->items[i].group = search->groups[i];
	for (int group = 0; group < layout->ngroups; group++)
		layout->loads[group] = search->loads[group];
	search->best = pack_heaviest(layout);
}

/*
 * Tries every place for the items from "item" on.  Those before it fill the
 * first "used" groups, of which the heaviest weighs "heaviest".
 */
static void
branch(Branching *search, int item, int used, int64_t heaviest)
{
	const Layout *layout = search->layout;

	pack_tick(++search->nodes);
	if (item == layout->nitems)
	{
		adopt_branch(search);
		return;
	}

	/* Empty groups are all alike, so only the first is tried. */
	for (int group = 0; group <= used && group < layout->ngroups; group++)
	{
		int64_t load = search->loads[group] + layout->items[item].weight;

		if (heaviest >= search->best || search->nodes >= BRANCH_MAX_NODES)
			return;
		if (load >= search->best)
			continue;

		search->groups[item] = group;
		search->loads[group] = load;
		branch(search, item + 1, used + (group == used), load > heaviest ? load : heaviest);
		search->loads[group] -= layout->items[item].weight;
	}
}

/* Places the items of a layout whose groups are empty. */
void
pack_balanced(Layout *layout)
{
	int64_t close_enough =
		(int64_t) (CLOSE_ENOUGH_PER_ITEM * layout->nitems * (double) layout->bound);

	place_heaviest_first(layout);

	/* With a group for each item there is nothing to improve. */
	if (layout->nitems <= layout->ngroups)
		return;

	pack_level(layout, layout->bound + close_enough, SCATTER_IGNORED);
	if (layout->nitems <= BRANCH_MAX_ITEMS)
	{
		Branching search = {.layout = layout, .best = pack_heaviest(layout)};

		branch(&search, 0, 0, layout->bound);
	}
}
