/*
 * ranges.h
 *	  Sets of offsets, as ordered ranges.
 */
#ifndef KS_CORE_RANGES_H
#define KS_CORE_RANGES_H

#include <stdbool.h>
#include <stdint.h>

/* Stands for an offset that is not stored or not known. */
#define NO_OFFSET ((int64_t) -1)

/* The offsets [low, high); empty unless low < high. */
typedef struct OffsetRange
{
	int64_t low;
	int64_t high;
} OffsetRange;

/*
 * Ranges in ascending order, none empty and no two touching.  A set is a
 * value: no function changes the array of one that it is given, so sets may
 * be copied by assignment.  The arrays come from host_alloc and live until
 * the host releases its memory.
 */
typedef struct RangeSet
{
	const OffsetRange *ranges;
	int count;
} RangeSet;

extern RangeSet ranges_add(RangeSet set, OffsetRange range);
extern RangeSet ranges_remove(RangeSet set, OffsetRange range);
extern RangeSet ranges_missing(RangeSet set, OffsetRange within);
extern bool ranges_overlap(RangeSet set, OffsetRange range);
extern int64_t ranges_total(RangeSet set);

#endif
