/*
 * test_pace.c
 *	  How the size of responses follows what they expand to.
 */
#include "support/testing.h"

#include "core/pace.h"

#define MB ((int64_t) 1024 * 1024)
#define BUDGET (64 * MB)
#define EXPANSION 700

/* A turn of the only lane.  One without bytes has seen a response that is still being expanded. */
static void
turn(Pace *pace, int64_t *lane, int64_t bytes, bool had_response)
{
	if (bytes > 0)
		pace_count(pace, (size_t) bytes, lane);
	pace_end_turn(pace, 1, had_response);
}

TEST(plain_messages_soon_get_the_full_size)
{
	Pace pace = pace_begin(BUDGET, 0);
	int64_t lane = 0;

	for (int i = 0; i < 16; i++)
		turn(&pace, &lane, pace.response_bytes > MB ? pace.response_bytes : MB, true);
	assert_int_equal(pace.response_bytes, BUDGET / RESPONSES_PER_BUDGET);
}

TEST(a_turn_that_is_too_large_shrinks_it_at_once)
{
	Pace pace = pace_begin(BUDGET, MB);
	int64_t lane = 0;

	turn(&pace, &lane, BUDGET, true);
	assert_true(pace.response_bytes <= MB / 4);
}

TEST(a_response_to_an_earlier_size_does_not_raise_it_again)
{
	Pace pace = pace_begin(BUDGET, 0);
	int64_t first = pace.response_bytes;
	int64_t lane = 0;
	int64_t second;

	turn(&pace, &lane, first * EXPANSION, true);
	second = pace.response_bytes;
	assert_true(second > first);

	/* It comes late and in parts, and the last of them after the next response has arrived. */
	turn(&pace, &lane, 0, true);
	for (int i = 0; i < 5; i++)
		turn(&pace, &lane, first * EXPANSION / 7, false);
	turn(&pace, &lane, first * EXPANSION / 7, true);
	turn(&pace, &lane, first * EXPANSION / 7, false);
	assert_int_equal(pace.response_bytes, second);

	turn(&pace, &lane, second * EXPANSION, false);
	assert_true(pace.response_bytes > second && pace.response_bytes * EXPANSION <= BUDGET / 4);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(plain_messages_soon_get_the_full_size),
		CASE(a_turn_that_is_too_large_shrinks_it_at_once),
		CASE(a_response_to_an_earlier_size_does_not_raise_it_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
