/*
 * pack_split.c
 *	  Cuts units by offset until no group is more than 1% above its share.
 *
 * Before the packer runs, a unit that no group could hold loses slices that
 * each fill a group.  After it, groups that are still too heavy hand slices to
 * the lightest.  Every cut settles one group for good, and the last group needs
 * none, so there are fewer cuts than groups.
 *
 * Doubles only choose how many offsets a slice gets; its ends are integers.
 */
#include "core/pack_internal.h"

#include <math.h>

/* How far a group may exceed its share: one part in so many. */
#define SLACK_ALLOWED 100
#define SLACK_FILLED 101 /* slices stop short of that, so that rounding cannot cross it */

/* A weight is rounded by up to this much, which must not move a cut by an offset. */
#define WEIGHT_ERROR 2

static int64_t
length(const Piece *piece)
{
	return piece->high - piece->low;
}

static bool
can_cut(const PieceSet *set, const Piece *piece)
{
	return set->units[piece->unit].splittable && length(piece) > 1;
}

static int64_t
weight_of(const Piece *piece, int64_t offsets)
{
	return (int64_t) ((double) piece->weight * ((double) offsets / (double) length(piece)));
}

/* The most offsets of a piece that stay within a weight. */
static double
offsets_within(const Piece *piece, int64_t weight)
{
	return floor((double) (weight + WEIGHT_ERROR) / (double) piece->weight *
				 (double) length(piece));
}

/* The fewest offsets of a piece that make up a weight. */
static double
offsets_reaching(const Piece *piece, int64_t weight)
{
	return ceil((double) (weight - WEIGHT_ERROR) / (double) piece->weight * (double) length(piece));
}

/* The load that slices may fill a group to. */
static int64_t
brim(int64_t share)
{
	return share + share / SLACK_FILLED;
}

/*
 * How many offsets of a piece a heavy group offers: its excess.  It goes below
 * its share only if it must, because the room that this leaves is not used.
 */
static double
offsets_offered(const Piece *piece, int64_t load, int64_t share)
{
	return fmax(offsets_within(piece, load - share), offsets_reaching(piece, load - brim(share)));
}

/*
 * How many offsets of a piece, from one to all, a light group takes of those
 * offered.  It takes fewer only if they bring it up to its share.
 */
static int64_t
offsets_taken(const Piece *piece, double offered, int64_t load, int64_t share)
{
	double room =
		fmax(offsets_within(piece, brim(share) - load), offsets_reaching(piece, share - load));
	double offsets = fmin(offered, room);

	if (offsets >= (double) length(piece))
		return length(piece);
	return offsets < 1 ? 1 : (int64_t) offsets;
}

/* Cuts some, but not all, offsets off the end of a piece, for a group.  Returns their weight. */
static int64_t
cut(PieceSet *set, Piece *piece, int64_t offsets, int group)
{
	Piece *slice = &set->pieces[set->count];

	*slice = *piece;
	slice->low = piece->high - offsets;
	slice->weight = weight_of(piece, offsets);
	slice->group = group;

	piece->high = slice->low;
	piece->weight -= slice->weight;
	piece->next = set->count++;
	return slice->weight;
}

/*
 * The load to aim at: an equal part of the total, or the heaviest thing that
 * cannot be cut, since levelling the other groups below that gains nothing.
 */
int64_t
pack_split_share(const PieceSet *set, int ngroups)
{
	int64_t total = 0;
	int64_t share = 0;

	for (int i = 0; i < set->count; i++)
	{
		const Piece *piece = &set->pieces[i];
		int64_t least = can_cut(set, piece) ? weight_of(piece, 1) : piece->weight;

		total += piece->weight;
		if (least > share)
			share = least;
	}
	return total / ngroups >= share ? (total + ngroups - 1) / ngroups : share;
}

/* The heaviest load that calls for no cut. */
int64_t
pack_split_limit(int64_t share)
{
	return share + share / SLACK_ALLOWED;
}

/*
 * Cuts down the units that are too heavy for any group.  Their slices fill the
 * last groups, one each.  Returns how many groups are left, which is at least 1.
 */
int
pack_split_oversized(PieceSet *set, int ngroups, int64_t share)
{
	int64_t limit = pack_split_limit(share);
	int nunits = set->count;

	for (int i = 0; i < nunits; i++)
	{
		Piece *piece = &set->pieces[i];

		while (piece->weight > limit && can_cut(set, piece) && ngroups > 1)
		{
			/* Slices grow beyond the share if that saves one. */
			int64_t even = piece->weight / ((piece->weight + limit - 1) / limit);
			double offered = offsets_reaching(piece, even > share ? even : share);
			int64_t offsets = offsets_taken(piece, offered, 0, share);

			if (offsets == length(piece))
				break;
			pack_tick(ngroups);
			cut(set, piece, offsets, --ngroups);
		}
	}
	return ngroups;
}

/*
 * Hands a group's items to the lightest groups, heaviest item first, in slices
 * or whole, until its load is within the limit or nothing more helps.
 */
static void
shed(PieceSet *set, Layout *layout, Ranked *heap, int index, int64_t share, int64_t limit)
{
	int64_t *load = &layout->loads[layout->items[index].group];
	bool last_cut = false;

	for (int turn = 0; index != NONE && *load > limit && !last_cut; turn++)
	{
		Item *item = &layout->items[index];
		Piece *piece = &set->pieces[item->piece];
		Ranked lightest = heap[0];
		int64_t gap = *load - lightest.weight;
		int64_t offsets = length(piece);
		int64_t moved = 0;

		pack_tick(turn);
		if (lightest.weight + 2 * WEIGHT_ERROR >= share)
			break;
		if (can_cut(set, piece) && piece->weight > 0)
		{
			offsets =
				offsets_taken(piece, offsets_offered(piece, *load, share), lightest.weight, share);

			/* Where one offset weighs much, the last may only move the excess elsewhere. */
			if (weight_of(piece, offsets) + WEIGHT_ERROR >= gap)
				last_cut = --offsets > 0;
		}

		if (offsets > 0 && offsets < length(piece))
			moved = cut(set, piece, offsets, lightest.index);
		else
		{
			if (offsets == length(piece) && piece->weight < gap &&
				(can_cut(set, piece) || lightest.weight + piece->weight <= limit))
			{
				item->group = lightest.index;
				moved = piece->weight;
			}
			index = item->next;
		}
		*load -= moved;
		pack_heap_add(layout, heap, moved);
	}
}

/* Relieves the groups that the packer left above the limit. */
void
pack_split_excess(PieceSet *set, Layout *layout, int64_t share)
{
	int64_t limit = pack_split_limit(share);
	Ranked *ranking;
	Ranked *heap;
	int *heads;

	if (pack_heaviest(layout) <= limit)
		return;

	ranking = host_alloc((size_t) layout->ngroups, sizeof(Ranked));
	pack_rank_groups(layout, ranking);
	heads = pack_list_groups(layout);

	/* A group that sheds keeps its old load in the heap, and so is never handed anything. */
	heap = pack_heap_create(layout);
	for (int i = 0; i < layout->ngroups && ranking[i].weight > limit; i++)
	{
		int group = ranking[i].index;

		shed(set, layout, heap, heads[group], share, limit);

		/* If this one stays heavy, cutting the others below it gains nothing. */
		if (layout->loads[group] > limit)
			limit = layout->loads[group];
	}

	host_free(heap);
	host_free(heads);
	host_free(ranking);
}
