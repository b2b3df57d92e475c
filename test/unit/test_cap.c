/*
 * test_cap.c
 *	  How max_messages is shared among partitions.
 */
#include "support/testing.h"

#include "core/cap.h"

#define MAX_PARTITIONS 12
#define ROUNDS 3000
#define NEVER INT64_MIN

/* Makes a plan and loads it, at the given time. */
static void
serve(CapShare *shares, int count, int64_t cap, int64_t now)
{
	int64_t total = 0;

	cap_share(shares, count, cap);
	for (int i = 0; i < count; i++)
	{
		total += shares[i].allowed;
		shares[i].backlog -= shares[i].allowed;
		if (shares[i].allowed > 0)
			shares[i].last_served = now;
	}
	assert_true(total <= cap);
}

static int
random_shares(CapShare *shares)
{
	int count = random_below(MAX_PARTITIONS + 1);

	for (int i = 0; i < count; i++)
		shares[i] = (CapShare){.backlog = random_between(0, random_chance(0.5) ? 4 : 100),
							   .last_served = random_chance(0.3) ? NEVER : random_between(-5, 0)};
	return count;
}

TEST(a_large_backlog_does_not_starve_two_small_ones)
{
	for (int large = 0; large < 3; large++)
	{
		CapShare shares[3];

		for (int i = 0; i < 3; i++)
			shares[i] = (CapShare){.backlog = i == large ? 1000 : 1, .last_served = NEVER};
		for (int plan = 0; plan < 3; plan++)
			serve(shares, 3, 2, plan);
		for (int i = 0; i < 3; i++)
			assert_true(shares[i].last_served != NEVER);
	}
}

TEST(the_cap_is_used_up_unless_the_backlog_is)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		CapShare shares[MAX_PARTITIONS];
		int count = random_shares(shares);
		int64_t cap = random_between(0, 300);
		int64_t backlog = 0;
		int64_t allowed = 0;

		cap_share(shares, count, cap);
		for (int i = 0; i < count; i++)
		{
			assert_in_range(shares[i].allowed, 0, shares[i].backlog);
			backlog += shares[i].backlog;
			allowed += shares[i].allowed;
		}
		assert_int_equal(allowed, backlog < cap ? backlog : cap);
	}
}

TEST(a_partition_that_is_cut_short_is_at_most_one_behind_any_other)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		CapShare shares[MAX_PARTITIONS];
		int count = random_shares(shares);

		cap_share(shares, count, random_between(0, 300));
		for (int i = 0; i < count; i++)
		{
			for (int j = 0; j < count && shares[i].allowed < shares[i].backlog; j++)
				assert_true(shares[j].allowed <= shares[i].allowed + 1);
		}
	}
}

TEST(partitions_that_outnumber_the_cap_take_turns)
{
	for (int round = 0; round < ROUNDS; round++)
	{
		CapShare shares[MAX_PARTITIONS];
		int count = random_shares(shares);
		int64_t cap = random_between(1, 4);

		for (int plan = 1; plan <= (count + cap - 1) / cap; plan++)
			serve(shares, count, cap, plan);
		for (int i = 0; i < count; i++)
			assert_true(shares[i].backlog == 0 || shares[i].last_served > 0);
	}
}

TEST(the_largest_backlogs_do_not_overflow)
{
	CapShare shares[] = {{.backlog = INT64_MAX, .last_served = INT64_MAX},
						 {.backlog = INT64_MAX, .last_served = NEVER}};

	cap_share(shares, 2, INT64_MAX);
	assert_int_equal(shares[0].allowed, INT64_MAX / 2);
	assert_int_equal(shares[1].allowed, INT64_MAX / 2 + 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_large_backlog_does_not_starve_two_small_ones),
		CASE(the_cap_is_used_up_unless_the_backlog_is),
		CASE(a_partition_that_is_cut_short_is_at_most_one_behind_any_other),
		CASE(partitions_that_outnumber_the_cap_take_turns),
		CASE(the_largest_backlogs_do_not_overflow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
