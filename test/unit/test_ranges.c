/*
 * test_ranges.c
 *	  Sets of offsets, compared with bit masks.
 */
#include "support/testing.h"

#include "core/ranges.h"

#define SPAN 40
#define ROUNDS 2000

static uint64_t
range_bits(OffsetRange range)
{
	uint64_t bits = 0;

	for (int64_t offset = range.low; offset < range.high; offset++)
		bits |= UINT64_C(1) << offset;
	return bits;
}

/* Also checks that the ranges ascend, and neither touch nor are empty. */
static uint64_t
set_bits(RangeSet set)
{
	uint64_t bits = 0;

	for (int i = 0; i < set.count; i++)
	{
		assert_true(set.ranges[i].low < set.ranges[i].high);
		assert_true(i == 0 || set.ranges[i - 1].high < set.ranges[i].low);
		bits |= range_bits(set.ranges[i]);
	}
	return bits;
}

/* Now and then it is empty, or backwards. */
static OffsetRange
random_range(int longest)
{
	int64_t low = random_between(1, SPAN);

	return (OffsetRange){low, low + random_between(-1, longest)};
}

static RangeSet
random_set(void)
{
	RangeSet set = {0};

	for (int count = random_below(10); count > 0; count--)
		set = ranges_add(set, random_range(5));
	return set;
}

TEST(add_gives_the_union_and_keeps_its_argument)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		RangeSet set = random_set();
		OffsetRange range = random_range(20);
		uint64_t before = set_bits(set);

		assert_int_equal(set_bits(ranges_add(set, range)), before | range_bits(range));
		assert_int_equal(set_bits(set), before);
	}
}

TEST(remove_takes_a_range_out_and_keeps_its_argument)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		RangeSet set = random_set();
		OffsetRange range = random_range(20);
		uint64_t before = set_bits(set);

		assert_int_equal(set_bits(ranges_remove(set, range)), before & ~range_bits(range));
		assert_int_equal(set_bits(set), before);
	}
}

TEST(remove_keeps_the_first_and_the_largest_offset)
{
	RangeSet all = ranges_add((RangeSet){0}, (OffsetRange){0, INT64_MAX});
	RangeSet ends = ranges_remove(all, (OffsetRange){1, INT64_MAX - 1});
	const OffsetRange expected[] = {{0, 1}, {INT64_MAX - 1, INT64_MAX}};

	assert_int_equal(ends.count, 2);
	assert_memory_equal(ends.ranges, expected, sizeof(expected));
	assert_int_equal(ranges_remove(all, all.ranges[0]).count, 0);
}

TEST(missing_gives_the_difference)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		RangeSet set = random_set();
		OffsetRange range = random_range(20);

		assert_int_equal(set_bits(ranges_missing(set, range)), range_bits(range) & ~set_bits(set));
	}
}

TEST(overlap_means_a_common_offset)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		RangeSet set = random_set();
		OffsetRange range = random_range(5);

		assert_int_equal(ranges_overlap(set, range), (set_bits(set) & range_bits(range)) != 0);
	}
}

TEST(total_counts_the_offsets)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		RangeSet set = random_set();

		assert_int_equal(ranges_total(set), __builtin_popcountll(set_bits(set)));
	}
}

TEST(a_set_may_reach_the_largest_offset)
{
	RangeSet set = ranges_add((RangeSet){0}, (OffsetRange){INT64_MAX - 1, INT64_MAX});

	assert_int_equal(ranges_total(ranges_missing(set, (OffsetRange){0, INT64_MAX})), INT64_MAX - 1);
	assert_int_equal(ranges_total(ranges_add(set, (OffsetRange){0, INT64_MAX - 1})), INT64_MAX);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(add_gives_the_union_and_keeps_its_argument),
		CASE(remove_takes_a_range_out_and_keeps_its_argument),
		CASE(remove_keeps_the_first_and_the_largest_offset),
		CASE(missing_gives_the_difference),
		CASE(overlap_means_a_common_offset),
		CASE(total_counts_the_offsets),
		CASE(a_set_may_reach_the_largest_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
