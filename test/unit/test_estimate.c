/*
 * test_estimate.c
 *	  What the estimators learn, and what they fall back on.
 */
#include "support/testing.h"

#include <math.h>

#include "core/estimate.h"

TEST(the_first_sample_is_the_average)
{
	assert_close(estimate_learn(0, 250), 250);
	assert_close(estimate_learn(NAN, 250), 250);
}

TEST(a_sample_that_is_no_cost_is_ignored)
{
	const double samples[] = {0, -1, NAN, INFINITY};

	for (int i = 0; i < lengthof(samples); i++)
	{
		assert_close(estimate_learn(80, samples[i]), 80);
		assert_close(estimate_learn(0, samples[i]), 0);
	}
}

TEST(one_odd_sample_moves_the_average_towards_it_but_not_far)
{
	for (int round = 0; round < 2000; round++)
	{
		double average = random_scale(1e-200, 1e200);
		double factor = random_scale(1.001, random_chance(0.5) ? 10 : 1e100);
		double raised = estimate_learn(average, average * factor) / average;
		double lowered = average / estimate_learn(average, average / factor);

		assert_true(raised > 1);
		assert_at_most(raised, fmin(factor, 1.52));
		assert_close(lowered, raised);
	}
}

TEST(a_lasting_change_is_learnt)
{
	double average = 10;

	for (int load = 0; load < 25; load++)
		average = estimate_learn(average, 1000);
	assert_at_most(fabs(average - 1000), 10);
}

TEST(an_unknown_cost_comes_from_the_topic_and_else_from_the_job)
{
	RecordCost costs[] = {{0, 2}, {0, 0}, {0, 8}, {1, 0}, {1, NAN}, {2, -1}, {2, 32}};
	const double expected[] = {2, 4, 8, 8, 8, 32, 32};

	estimate_fill(costs, lengthof(costs), DEFAULT_RECORD_BYTES);
	for (int i = 0; i < lengthof(costs); i++)
		assert_close(costs[i].cost, expected[i]);
}

TEST(a_job_without_history_takes_the_fallback)
{
	RecordCost costs[] = {{0, 0}, {1, 0}};

	estimate_fill(costs, lengthof(costs), 77);
	assert_close(costs[0].cost, 77);
	assert_close(costs[1].cost, 77);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(the_first_sample_is_the_average),
		CASE(a_sample_that_is_no_cost_is_ignored),
		CASE(one_odd_sample_moves_the_average_towards_it_but_not_far),
		CASE(a_lasting_change_is_learnt),
		CASE(an_unknown_cost_comes_from_the_topic_and_else_from_the_job),
		CASE(a_job_without_history_takes_the_fallback),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
