/*
 * pack_internal.h
 *	  What the files behind pack_units() share.
 *
 * Sizes are scaled once to integer weights whose sum is about 2^47.  Loads are
 * then exact however often an item moves, no sum overflows, and the answer
 * does not depend on the order of floating-point additions.
 */
#ifndef KS_CORE_PACK_INTERNAL_H
#define KS_CORE_PACK_INTERNAL_H

#include "core/host.h"
#include "core/pack.h"

/* No group, item or piece; also ends a list. */
#define NONE (-1)

/* A unit, or a part of one that was cut off. */
typedef struct Piece
{
	int64_t low;
	int64_t high;
	int64_t weight;
	int unit;
	int group;
	int next; /* the piece of the same unit that starts at "high" */
} Piece;

/* The first piece of each unit has the unit's index.  There is room for one cut per group. */
typedef struct PieceSet
{
	const PackUnit *units;
	Piece *pieces;
	int count;
} PieceSet;

/* A piece with weight, as the packers see it: they do not cut. */
typedef struct Item
{
	int64_t weight;
	int piece;
	int topic;
	int group;
	int next; /* the next lighter item of its group, after pack_list_groups() */
} Item;

/* Items, and the groups that they are in. */
typedef struct Layout
{
	Item *items; /* heaviest first; there is at least one */
	int nitems;
	int ntopics;
	int64_t *loads; /* the weight of each group */
	int ngroups;
	int64_t bound; /* no layout has a lighter heaviest group */
} Layout;

/* Anything that is sorted, or kept in a heap, by weight. */
typedef struct Ranked
{
	int64_t weight; /* not negative */
	int index;
} Ranked;

/* How many (topic, group) pairs one exchange of pack_level() may add. */
typedef enum Scatter
{
	SCATTER_NONE = 0,
	SCATTER_ONE = 1,
	SCATTER_TWO = 2, /* the most that an exchange can add */
	SCATTER_IGNORED	 /* topics are not looked at */
} Scatter;

/* For loops whose turns are too short to check for interrupts in each. */
static inline void
pack_tick(int turn)
{
	if ((turn & 0xFFF) == 0)
		host_check_interrupts();
}

/* pack_order.c */
extern void pack_sort(Ranked *entries, int count);
extern void pack_rank_groups(const Layout *layout, Ranked *ranking);
extern Ranked *pack_heap_create(const Layout *layout);
extern void pack_heap_add(Layout *layout, Ranked *heap, int64_t weight);
extern int *pack_list_groups(Layout *layout);
extern int64_t pack_heaviest(const Layout *layout);

/* pack_level.c */
extern void pack_level(Layout *layout, int64_t goal, Scatter scatter);

/* pack_balance.c */
extern void pack_balanced(Layout *layout);

/* pack_topic.c */
extern void pack_by_topic(Layout *layout);

/* pack_split.c */
extern int64_t pack_split_share(const PieceSet *set, int ngroups);
extern int64_t pack_split_limit(int64_t share);
extern int pack_split_oversized(PieceSet *set, int ngroups, int64_t share);
extern void pack_split_excess(PieceSet *set, Layout *layout, int64_t share);

#endif
