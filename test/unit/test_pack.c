/*
 * test_pack.c
 *	  What holds for every packing, however odd the input.
 */
#include "support/packing.h"
#include "support/testing.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_UNITS 80
#define ROUNDS 1500

static const PackOptions split_in_four = {.max_groups = 4, .split = true};

static PackUnit
unit_of(int topic, int64_t offsets)
{
	return (PackUnit){0, offsets, (double) offsets, topic, true};
}

static int
by_unit_and_offset(const void *left, const void *right)
{
	const PackSlice *a = left;
	const PackSlice *b = right;

	return a->unit != b->unit ? a->unit - b->unit : (a->low > b->low) - (a->low < b->low);
}

/* The groups are numbered without gaps, heaviest first, and their slices are in order. */
static void
check_order(Packing packing)
{
	double previous = INFINITY;
	int i = 0;

	for (int group = 0; group < packing.ngroups; group++)
	{
		int first = i;
		double size = 0;

		for (; i < packing.nslices && packing.slices[i].group == group; i++)
		{
			assert_true(i == first ||
						by_unit_and_offset(&packing.slices[i - 1], &packing.slices[i]) < 0);
			size += packing.slices[i].size;
		}
		assert_true(i > first);
		assert_at_most(size, previous);
		previous = size;
	}
	assert_int_equal(i, packing.nslices);
}

/* Every unit is there once: whole, or in slices that tile it and share its size. */
static void
check_tiling(const PackUnit *units, int nunits, bool split, Packing packing)
{
	PackSlice *slices = host_alloc((size_t) packing.nslices, sizeof(PackSlice));
	int i = 0;

	memcpy(slices, packing.slices, (size_t) packing.nslices * sizeof(PackSlice));
	qsort(slices, (size_t) packing.nslices, sizeof(PackSlice), by_unit_and_offset);
	for (int index = 0; index < nunits; index++)
	{
		const PackUnit *unit = &units[index];
		int64_t offset = unit->low;
		int first = i;

		for (; i < packing.nslices && slices[i].unit == index; i++)
		{
			assert_int_equal(slices[i].low, offset);
			offset = slices[i].high;
		}
		assert_true(i > first);
		assert_int_equal(offset, unit->high);

		if (i == first + 1)
		{
			assert_true(slices[first].size == unit->size);
			continue;
		}
		assert_true(split && unit->splittable);
		for (const PackSlice *slice = slices + first; slice < slices + i; slice++)
		{
			double part = (double) (slice->high - slice->low) / (double) (unit->high - unit->low);

			assert_true(slice->low < slice->high);
			assert_close(slice->size, unit->size * part);
		}
	}
	assert_int_equal(i, packing.nslices);
	host_free(slices);
}

static Packing
checked_pack(const PackUnit *units, int nunits, const PackOptions *options)
{
	int blocks = host_live_blocks();
	Packing packing = pack_units(units, nunits, options);

	assert_int_equal(host_live_blocks(), blocks + 1);
	assert_true(packing.ngroups <= options->max_groups);
	assert_true(nunits == 0 || packing.nslices - nunits < packing.ngroups);
	check_order(packing);
	check_tiling(units, nunits, options->split, packing);
	return packing;
}

/* Units of few offsets or very many, at any place, and with sizes of any magnitude. */
static int
random_units(PackUnit *units)
{
	static const double scales[] = {1, 1, 1, DBL_TRUE_MIN, DBL_MAX / MAX_UNITS / 1e4};
	static const int64_t lengths[] = {1, 3, 20, 1000000, INT64_MAX};
	double scale = scales[random_below(lengthof(scales))];
	double spread = random_chance(0.5) ? 3 : 1e4;
	int64_t longest = lengths[random_below(lengthof(lengths))];
	int count = 1 + random_below(random_chance(0.7) ? 8 : MAX_UNITS);
	int topic = 0;

	for (int i = 0; i < count; i++)
	{
		int64_t length = random_chance(0.1) ? 0 : random_between(1, longest);
		int64_t low =
			random_chance(0.5) ? INT64_MAX - length : random_between(0, INT64_MAX - length);
		double size = floor(random_scale(1, spread)) * scale;

		if (random_chance(length == 0 ? 0.9 : 0.1))
			size = 0;
		units[i] = (PackUnit){low, low + length, size, topic, random_chance(0.9)};
		topic += random_chance(0.3);
	}
	return count;
}

static PackOptions
random_options(void)
{
	return (PackOptions){.packer = random_chance(0.5) ? PACKER_BALANCED : PACKER_BY_TOPIC,
						 .max_groups = random_chance(0.05) ? INT_MAX : (int) random_scale(1, 40),
						 .split = random_chance(0.6)};
}

TEST(every_offset_is_in_exactly_one_group)
{
	for (int round = 0; round < 3 * ROUNDS; round++)
	{
		PackUnit units[MAX_UNITS];
		int count = random_units(units);
		PackOptions options = random_options();

		checked_pack(units, count, &options);
		host_reset();
	}
}

TEST(the_recorded_cases_are_tiled_too)
{
	CaseSet set = recorded_cases();

	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		for (Packer packer = PACKER_BALANCED; packer <= PACKER_BY_TOPIC; packer++)
			checked_pack(input->units, input->nunits,
						 &(PackOptions){packer, input->max_groups, .split = true});
	}
}

TEST(split_is_level_to_1_percent_where_offsets_are_fine_enough)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		PackUnit units[MAX_UNITS];
		PackingCase input = {.units = units, .nunits = random_units(units)};
		Packer packer = random_options().packer;
		double offset = 0; /* the size of the heaviest one */
		double share;

		for (int i = 0; i < input.nunits; i++)
		{
			units[i].size = units[i].low < units[i].high ? random_scale(1, 1000) : 0;
			units[i].splittable = true;
			if (units[i].size > 0)
				offset = fmax(offset, units[i].size / (double) (units[i].high - units[i].low));
		}
		input.max_groups = (int) random_scale(1, 40);
		share = total_size(units, input.nunits) / input.max_groups;
		if (offset <= share / 101)
			assert_at_most(pack_case(&input, packer, true).heaviest, 1.01 * share);
	}
}

TEST(units_without_size_change_nothing_for_the_others)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		PackUnit units[MAX_UNITS];
		PackUnit padded[2 * MAX_UNITS];
		int count = random_units(units);
		PackOptions options = random_options();
		Packing plain = pack_units(units, count, &options);
		Packing packing;
		const PackSlice *expected = plain.slices;

		for (int i = 0; i < count; i++)
		{
			padded[2 * i] = unit_of(units[i].topic, 0);
			padded[2 * i + 1] = units[i];
		}
		packing = pack_units(padded, 2 * count, &options);
		assert_int_equal(packing.ngroups, plain.ngroups);
		assert_int_equal(packing.nslices, plain.nslices + count);
		for (const PackSlice *slice = packing.slices; slice < packing.slices + packing.nslices;
			 slice++)
		{
			if (slice->unit % 2 == 0)
				continue;
			assert_int_equal(slice->unit / 2, expected->unit);
			assert_int_equal(slice->low, expected->low);
			assert_int_equal(slice->group, expected->group);
			expected++;
		}
		host_reset();
	}
}

TEST(an_empty_unit_joins_its_topic_or_else_the_lightest_group)
{
	const PackUnit units[] = {unit_of(0, 0), unit_of(0, 9), unit_of(1, 7),
							  unit_of(1, 0), unit_of(2, 5), unit_of(3, 0)};
	const int groups[] = {0, 0, 1, 1, 2, 2};
	Packing packing = checked_pack(units, lengthof(units), &(PackOptions){.max_groups = 6});

	for (int i = 0; i < packing.nslices; i++)
		assert_int_equal(packing.slices[i].group, groups[packing.slices[i].unit]);
}

TEST(no_units_make_no_group_and_empty_units_make_one)
{
	const PackUnit units[] = {unit_of(0, 0), unit_of(1, 0)};

	assert_int_equal(checked_pack(NULL, 0, &split_in_four).ngroups, 0);
	assert_int_equal(checked_pack(units, 2, &split_in_four).ngroups, 1);
}

TEST(a_target_size_lowers_the_number_of_groups)
{
	const PackUnit units[] = {unit_of(0, 10), unit_of(0, 10), unit_of(0, 10), unit_of(0, 10)};
	const struct
	{
		double target;
		int groups;
	} cases[] = {{DBL_MAX, 1}, {40, 1}, {39.9, 2}, {20, 2}, {10, 3}, {DBL_TRUE_MIN, 3}, {0, 3}};

	for (int i = 0; i < lengthof(cases); i++)
	{
		PackOptions options = {.max_groups = 3, .target_group_size = cases[i].target};

		assert_int_equal(checked_pack(units, lengthof(units), &options).ngroups, cases[i].groups);
	}
}

TEST(a_huge_max_groups_costs_nothing)
{
	const PackUnit units[] = {unit_of(0, 3), unit_of(0, INT64_MAX)};
	PackOptions options = {.max_groups = INT_MAX};

	assert_int_equal(checked_pack(units, 2, &options).ngroups, 2);
	assert_at_most((double) host_bytes_allocated, 4096);

	options.split = true;
	assert_int_equal(checked_pack(units, 1, &options).ngroups, 3);
	assert_in_range(checked_pack(units, 2, &options).ngroups, 1014, 1024);
}

TEST(a_hot_unit_is_cut_no_more_than_it_must_be)
{
	PackUnit units[101] = {unit_of(0, 100000)};

	for (int i = 1; i < lengthof(units); i++)
		units[i] = unit_of(1, 1000);
	for (Packer packer = PACKER_BALANCED; packer <= PACKER_BY_TOPIC; packer++)
	{
		Outcome outcome =
			pack_case(&(PackingCase){.units = units, .nunits = lengthof(units), .max_groups = 10},
					  packer, true);

		assert_int_equal(outcome.cuts, 4);
		assert_close(outcome.heaviest, 20000);
	}
}

/* If each handed over one offset too many, the two light groups would be full too soon. */
TEST(many_groups_can_shed_into_few)
{
	PackUnit units[198];
	PackingCase input = {.units = units, .nunits = lengthof(units), .max_groups = 100};

	for (int i = 0; i < lengthof(units); i++)
		units[i] = unit_of(0, 506);
	assert_at_most(pack_case(&input, PACKER_BALANCED, true).heaviest, 1.01 * lower_bound(&input));
}

TEST(cutting_starts_just_above_1_percent)
{
	const PackUnit level[] = {unit_of(0, 10100), unit_of(0, 9900)};
	const PackUnit uneven[] = {unit_of(0, 10101), unit_of(0, 9899)};
	const PackOptions options = {.max_groups = 2, .split = true};

	assert_int_equal(checked_pack(level, 2, &options).nslices, 2);
	assert_int_equal(checked_pack(uneven, 2, &options).nslices, 3);
}

TEST(nothing_is_cut_below_a_unit_that_must_stay_whole)
{
	PackUnit units[] = {unit_of(0, 1000), unit_of(1, 900)};

	units[0].splittable = false;
	assert_int_equal(checked_pack(units, 2, &split_in_four).nslices, 2);
}

TEST(slices_at_the_largest_offsets_are_exact)
{
	const PackUnit unit = {INT64_MAX - 12, INT64_MAX, 1, 0, true};
	Packing packing = checked_pack(&unit, 1, &split_in_four);

	assert_int_equal(packing.nslices, 4);
	for (int i = 0; i < packing.nslices; i++)
		assert_int_equal(packing.slices[i].high - packing.slices[i].low, 3);
}

TEST(the_largest_and_smallest_sizes_are_balanced_like_any)
{
	const double scales[] = {DBL_TRUE_MIN, 1, DBL_MAX / 12.5};

	for (int i = 0; i < lengthof(scales); i++)
	{
		PackUnit units[5];
		PackingCase input = {.units = units, .nunits = lengthof(units), .max_groups = 2};

		for (int unit = 0; unit < lengthof(units); unit++)
			units[unit] = (PackUnit){.high = 1, .size = (unit < 2 ? 3 : 2) * scales[i]};
		assert_close(pack_case(&input, PACKER_BALANCED, false).heaviest, 6 * scales[i]);
	}
}

TEST(a_large_input_is_level_and_can_be_interrupted)
{
	PackingCase input = generate_case(FAMILY_UNIFORM, 100000);

	for (input.max_groups = 4; input.max_groups <= 10000; input.max_groups *= 50)
	{
		for (Packer packer = PACKER_BALANCED; packer <= PACKER_BY_TOPIC; packer++)
		{
			PackOptions options = {.packer = packer, .max_groups = input.max_groups};
			Packing packing;

			host_interrupt_checks = 0;
			packing = checked_pack(input.units, input.nunits, &options);
			assert_true(host_interrupt_checks >= input.nunits / 2000);
			assert_at_most(measure(input.units, input.nunits, packing).heaviest,
						   (packer == PACKER_BALANCED ? 1.006 : 1.05) * lower_bound(&input));
		}
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(every_offset_is_in_exactly_one_group),
		CASE(the_recorded_cases_are_tiled_too),
		CASE(split_is_level_to_1_percent_where_offsets_are_fine_enough),
		CASE(units_without_size_change_nothing_for_the_others),
		CASE(an_empty_unit_joins_its_topic_or_else_the_lightest_group),
		CASE(no_units_make_no_group_and_empty_units_make_one),
		CASE(a_target_size_lowers_the_number_of_groups),
		CASE(a_huge_max_groups_costs_nothing),
		CASE(a_hot_unit_is_cut_no_more_than_it_must_be),
		CASE(many_groups_can_shed_into_few),
		CASE(cutting_starts_just_above_1_percent),
		CASE(nothing_is_cut_below_a_unit_that_must_stay_whole),
		CASE(slices_at_the_largest_offsets_are_exact),
		CASE(the_largest_and_smallest_sizes_are_balanced_like_any),
		CASE(a_large_input_is_level_and_can_be_interrupted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
