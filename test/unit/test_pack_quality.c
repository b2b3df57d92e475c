/*
 * test_pack_quality.c
 *	  How good the packings are, beside Gobblin's and beside the optimum.
 */
#include "support/packing.h"
#include "support/testing.h"

#include <math.h>

#define GENERATED_PER_FAMILY 30

static double
gobblins_best(const PackingCase *input)
{
	return fmin(input->single_level.heaviest, input->bi_level.heaviest);
}

static void
check_by_topic(CaseSet set)
{
	double heavier[NFAMILIES] = {0};
	int more_pairs[NFAMILIES] = {0};

	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		Outcome outcome = pack_case(input, PACKER_BY_TOPIC, false);

		heavier[input->family] +=
			(outcome.heaviest - input->bi_level.heaviest) / lower_bound(input);
		more_pairs[input->family] += outcome.pairs - input->bi_level.pairs;
	}
	for (int family = 0; family < NFAMILIES; family++)
	{
		assert_at_most(heavier[family], 0);
		assert_at_most(more_pairs[family], 0);
	}
}

static void
check_split(CaseSet set)
{
	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		double share = total_size(input->units, input->nunits) / input->max_groups;

		for (Packer packer = PACKER_BALANCED; packer <= PACKER_BY_TOPIC; packer++)
		{
			Outcome outcome = pack_case(input, packer, true);

			assert_at_most(outcome.heaviest, 1.01 * share);
			assert_true(outcome.cuts < input->max_groups);
			if (outcome.cuts > 0)
				assert_true(pack_case(input, packer, false).heaviest > 1.01 * share);
		}
	}
}

TEST(balanced_is_never_heavier_than_gobblin_and_near_the_bound)
{
	CaseSet set = recorded_cases();
	double ratios = 0;

	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		double heaviest = pack_case(input, PACKER_BALANCED, false).heaviest;

		assert_at_most(heaviest, gobblins_best(input));
		ratios += heaviest / lower_bound(input);
	}
	assert_at_most(ratios / set.count, 1.006);
}

TEST(by_topic_beats_bi_level_in_each_family)
{
	check_by_topic(recorded_cases());
}

TEST(split_levels_every_case_with_fewer_cuts_than_groups)
{
	check_split(recorded_cases());
}

TEST(the_model_of_gobblin_gives_the_recorded_answers)
{
	CaseSet set = recorded_cases();

	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		assert_close(model_single_level(input).heaviest, input->single_level.heaviest);
		assert_close(model_bi_level(input).heaviest, input->bi_level.heaviest);
		assert_int_equal(model_bi_level(input).pairs, input->bi_level.pairs);
	}
}

/*
 * Some seed will let Gobblin hit the optimum by luck, or draw cases whose
 * optimum is far above the bound, so this asks it of most cases and not of all.
 */
TEST(balanced_does_as_well_on_new_cases)
{
	CaseSet set = generated_cases(GENERATED_PER_FAMILY);
	int losses = 0;
	int far_from_bound = 0;

	for (const PackingCase *input = set.cases; input < set.cases + set.count; input++)
	{
		double heaviest = pack_case(input, PACKER_BALANCED, false).heaviest;

		losses += heaviest > gobblins_best(input);
		far_from_bound += heaviest > 1.006 * lower_bound(input);
	}
	assert_at_most(losses, 0.01 * set.count);
	assert_at_most(far_from_bound, 0.2 * set.count);
}

TEST(by_topic_does_as_well_on_new_cases)
{
	check_by_topic(generated_cases(GENERATED_PER_FAMILY));
}

TEST(split_does_as_well_on_new_cases)
{
	check_split(generated_cases(GENERATED_PER_FAMILY / 2));
}

/* The lightest heaviest group, over every way to add the units from "unit" on to the loads. */
static double
brute_force(const PackingCase *input, int unit, double *loads)
{
	double best = INFINITY;

	if (unit == input->nunits)
		return 0;
	for (int group = 0; group < input->max_groups; group++)
	{
		loads[group] += input->units[unit].size;
		best = fmin(best, fmax(loads[group], brute_force(input, unit + 1, loads)));
		loads[group] -= input->units[unit].size;
	}
	return best;
}

TEST(up_to_ten_units_balanced_is_optimal_and_by_topic_within_5_percent)
{
	for (int round = 0; round < 300; round++)
	{
		PackingCase input = generate_case((Family) random_below(NFAMILIES), 1 + random_below(10));
		double loads[4] = {0};
		double optimum;

		input.max_groups = 1 + random_below(lengthof(loads));
		optimum = brute_force(&input, 0, loads);
		assert_close(pack_case(&input, PACKER_BALANCED, false).heaviest, optimum);
		assert_at_most(pack_case(&input, PACKER_BY_TOPIC, false).heaviest, 1.05 * optimum);
	}
}

/* Units are made by breaking up equal groups, so the optimum is known at any scale. */
TEST(larger_inputs_stay_within_the_stated_bounds)
{
	for (int round = 0; round < 100; round++)
	{
		const int64_t optimum = 1000000;
		PackUnit units[200];
		PackingCase input = {.units = units, .max_groups = 2 + random_below(49)};
		double balanced;

		for (int group = 0; group < input.max_groups; group++)
		{
			int64_t rest = optimum;

			for (int parts = 2 + random_below(3); parts > 0; parts--)
			{
				int64_t size = parts == 1 ? rest : random_between(rest / 4, rest / 2);

				units[input.nunits] = (PackUnit){0, size, (double) size, input.nunits / 5, true};
				input.nunits++;
				rest -= size;
			}
		}
		balanced = pack_case(&input, PACKER_BALANCED, false).heaviest;
		assert_at_most(balanced, (4 - 1.0 / input.max_groups) / 3 * (double) optimum);
		assert_at_most(pack_case(&input, PACKER_BY_TOPIC, false).heaviest, 1.05 * balanced);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(balanced_is_never_heavier_than_gobblin_and_near_the_bound),
		CASE(by_topic_beats_bi_level_in_each_family),
		CASE(split_levels_every_case_with_fewer_cuts_than_groups),
		CASE(the_model_of_gobblin_gives_the_recorded_answers),
		CASE(balanced_does_as_well_on_new_cases),
		CASE(by_topic_does_as_well_on_new_cases),
		CASE(split_does_as_well_on_new_cases),
		CASE(up_to_ten_units_balanced_is_optimal_and_by_topic_within_5_percent),
		CASE(larger_inputs_stay_within_the_stated_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
