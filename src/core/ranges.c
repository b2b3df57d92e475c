/*
 * ranges.c
 *	  Sets of offsets, as ordered ranges.
 */
#include "core/ranges.h"

#include "core/host.h"

RangeSet
ranges_add(RangeSet set, OffsetRange range)
{
	OffsetRange *result;
	int count = 0;
	int i = 0;

	if (range.low >= range.high)
		return set;

	result = host_alloc((size_t) set.count + 1, sizeof(OffsetRange));
	for (; i < set.count && set.ranges[i].high < range.low; i++)
		result[count++] = set.ranges[i];
	for (; i < set.count && set.ranges[i].low <= range.high; i++)
	{
		if (set.ranges[i].low < range.low)
			range.low = set.ranges[i].low;
		if (set.ranges[i].high > range.high)
			range.high = set.ranges[i].high;
	}
	result[count++] = range;
	for (; i < set.count; i++)
		result[count++] = set.ranges[i];
	return (RangeSet){result, count};
}

/* The offsets of "within" that are not in the set. */
RangeSet
ranges_missing(RangeSet set, OffsetRange within)
{
	OffsetRange *result = host_alloc((size_t) set.count + 1, sizeof(OffsetRange));
	int count = 0;

	for (int i = 0; i < set.count && within.low < within.high; i++)
	{
		OffsetRange next = set.ranges[i];

		if (next.low >= within.high)
			break;
		if (next.low > within.low)
			result[count++] = (OffsetRange){within.low, next.low};
		if (next.high > within.low)
			within.low = next.high;
	}
	if (within.low < within.high)
		result[count++] = within;
	return (RangeSet){result, count};
}

RangeSet
ranges_remove(RangeSet set, OffsetRange range)
{
	const OffsetRange all = {0, INT64_MAX};

	return ranges_missing(ranges_add(ranges_missing(set, all), range), all);
}

bool
ranges_overlap(RangeSet set, OffsetRange range)
{
	if (range.low >= range.high)
		return false;
	for (int i = 0; i < set.count; i++)
	{
		if (set.ranges[i].low < range.high && range.low < set.ranges[i].high)
			return true;
	}
	return false;
}

int64_t
ranges_total(RangeSet set)
{
	int64_t total = 0;

	for (int i = 0; i < set.count; i++)
		total += set.ranges[i].high - set.ranges[i].low;
	return total;
}
