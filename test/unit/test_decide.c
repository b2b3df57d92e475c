/*
 * test_decide.c
 *	  The decision table, and the grid of cases that Gobblin was run on.
 */
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/decide.h"

#define GRID_ROWS 3920

typedef enum GridColumn
{
	GRID_FETCH_FAILED,
	GRID_EARLIEST,
	GRID_LATEST,
	GRID_PREVIOUS,
	GRID_MOVE_TO_LATEST,
	GRID_BOOTSTRAP,
	GRID_LOOKBACK,
	GRID_RESET,
	GRID_OUTCOME,
	GRID_LOW,
	GRID_HIGH,
	GRID_INTENDED_OUTCOME,
	GRID_INTENDED_LOW,
	GRID_INTENDED_HIGH,
	GRID_QUIRK
} GridColumn;

static int64_t
parse_offset(const char *text)
{
	return *text == '\0' ? NO_OFFSET : strtoll(text, NULL, 10);
}

/* A blank is Gobblin's default. */
static BootstrapPolicy
parse_bootstrap(const char *text)
{
	if (*text == '\0' || strcmp(text, "latest") == 0)
		return BOOTSTRAP_LATEST;
	if (strcmp(text, "earliest") == 0)
		return BOOTSTRAP_EARLIEST;
	if (strcmp(text, "offset_lookback") == 0)
		return BOOTSTRAP_LOOKBACK;
	assert_string_equal(text, "skip");
	return BOOTSTRAP_SKIP;
}

static OutOfRangePolicy
parse_reset(const char *text)
{
	if (*text == '\0' || strcmp(text, "nearest") == 0)
		return OUT_OF_RANGE_NEAREST;
	if (strcmp(text, "earliest") == 0)
		return OUT_OF_RANGE_EARLIEST;
	if (strcmp(text, "latest") == 0)
		return OUT_OF_RANGE_LATEST;
	assert_string_equal(text, "skip");
	return OUT_OF_RANGE_SKIP;
}

static bool
gives_intended_answer(char *const *row)
{
	PartitionFacts facts = {
		.watermark = {.next = parse_offset(row[GRID_PREVIOUS])},
		.listed = true,
		.available = strcmp(row[GRID_FETCH_FAILED], "false") == 0,
		.log = {parse_offset(row[GRID_EARLIEST]), parse_offset(row[GRID_LATEST])},
		.stop = INT64_MAX};
	PartitionPolicy policy = {.bootstrap = parse_bootstrap(row[GRID_BOOTSTRAP]),
							  .lookback = strtoll(row[GRID_LOOKBACK], NULL, 10),
							  .on_out_of_range = parse_reset(row[GRID_RESET]),
							  .move_to_latest = strcmp(row[GRID_MOVE_TO_LATEST], "true") == 0};
	Decision decision = decide(&facts, &policy);
	OffsetRange range = {decision.start, decision.start};
	const char *outcome = decision.start == NO_OFFSET ? "no_unit" : "empty_unit";

	if (decision.work.count > 0)
	{
		range = decision.work.ranges[0];
		outcome = "unit";
	}
	return decision.work.count <= 1 && strcmp(outcome, row[GRID_INTENDED_OUTCOME]) == 0 &&
		   range.low == parse_offset(row[GRID_INTENDED_LOW]) &&
		   range.high == parse_offset(row[GRID_INTENDED_HIGH]);
}

TEST(every_row_of_the_grid_gives_its_intended_answer)
{
	FILE *file = fopen(DATA_DIR "offset_cases.csv", "r");
	char line[256];
	int rows = 0;

	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file)); /* the header */
	while (fgets(line, sizeof(line), file) != NULL)
	{
		char *row[GRID_QUIRK + 1];
		char *rest = line;

		for (int column = 0; column < lengthof(row); column++)
		{
			row[column] = strsep(&rest, ",");
			assert_non_null(row[column]);
		}
		rows++;
		if (!gives_intended_answer(row))
			fail_msg("line %d of offset_cases.csv gets another answer", rows + 1);
	}
	fclose(file);
	assert_int_equal(rows, GRID_ROWS);
}

/* A healthy partition that holds the offsets [100, 200). */
static PartitionFacts
partition_at(int64_t position)
{
	return (PartitionFacts){.watermark = {.next = position},
							.listed = true,
							.available = true,
							.log = {100, 200},
							.stop = INT64_MAX};
}

/* Decides, and compares with a text such as "resume 150 -> 150 [150,200)". */
#define assert_decision(facts, policy, expected)                                                   \
	assert_string_equal(describe(decide(&(facts), &(policy))), expected)

static const char *
describe(Decision decision)
{
	static char text[256];
	FILE *stream = fmemopen(text, sizeof(text), "w");

	fprintf(stream, "%s%s %lld -> %lld", reason_name(decision.reason), decision.held ? " held" : "",
			(long long) decision.previous, (long long) decision.start);
	for (int i = 0; i < decision.work.count; i++)
		fprintf(stream, " [%lld,%lld)", (long long) decision.work.ranges[i].low,
				(long long) decision.work.ranges[i].high);
	fclose(stream);
	return text;
}

TEST(the_first_case_that_applies_wins)
{
	PartitionFacts facts = partition_at(50);
	PartitionPolicy policy = {.paused = true, .move_to_latest = true};

	facts.listed = facts.available = false;
	facts.replaced = true;
	assert_decision(facts, policy, "unlisted 50 -> 50");
	facts.listed = true;
	assert_decision(facts, policy, "unavailable held 50 -> 50");
	facts.available = true;
	assert_decision(facts, policy, "skipped 50 -> 50");
	policy.paused = false;
	assert_decision(facts, policy, "move_to_latest 50 -> 200");
	policy.move_to_latest = false;
	assert_decision(facts, policy, "replaced held 50 -> 50");
	facts.replaced = false;
	assert_decision(facts, policy, "out_of_range held 50 -> 50");
	facts.watermark.next = 100;
	assert_decision(facts, policy, "resume 100 -> 100 [100,200)");
}

TEST(a_paused_partition_gets_its_first_position_and_no_work)
{
	PartitionFacts facts = partition_at(NO_OFFSET);
	PartitionPolicy policy = {.paused = true, .bootstrap = BOOTSTRAP_EARLIEST};

	assert_decision(facts, policy, "skipped -1 -> 100");
	policy.bootstrap = BOOTSTRAP_SKIP;
	assert_decision(facts, policy, "skipped -1 -> -1");
}

TEST(only_skip_stays_out_of_range_quietly)
{
	PartitionFacts facts = partition_at(201);
	PartitionPolicy policy = {.on_out_of_range = OUT_OF_RANGE_HOLD};

	assert_decision(facts, policy, "out_of_range held 201 -> 201");
	policy.on_out_of_range = OUT_OF_RANGE_ERROR;
	assert_decision(facts, policy, "out_of_range held 201 -> 201");
	policy.on_out_of_range = OUT_OF_RANGE_SKIP;
	assert_decision(facts, policy, "out_of_range 201 -> 201");
}

TEST(a_lookback_beyond_the_log_is_not_held)
{
	PartitionFacts facts = partition_at(NO_OFFSET);
	PartitionPolicy policy = {.bootstrap = BOOTSTRAP_LOOKBACK, .lookback = INT64_MAX};

	assert_decision(facts, policy, "bootstrap -1 -> 100 [100,200)");
	policy.on_out_of_range = OUT_OF_RANGE_ERROR;
	assert_decision(facts, policy, "bootstrap -1 -> 100 [100,200)");
}

TEST(a_lookback_may_reach_the_earliest_offset_exactly)
{
	PartitionFacts facts = partition_at(NO_OFFSET);
	PartitionPolicy policy = {
		.bootstrap = BOOTSTRAP_LOOKBACK, .lookback = 100, .on_out_of_range = OUT_OF_RANGE_LATEST};

	assert_decision(facts, policy, "bootstrap -1 -> 100 [100,200)");
	policy.lookback = 101;
	assert_decision(facts, policy, "bootstrap -1 -> 200");
}

TEST(work_ends_at_the_stop_which_never_rewinds)
{
	PartitionFacts facts = partition_at(150);
	PartitionPolicy policy = {0};

	facts.stop = 170;
	assert_decision(facts, policy, "resume 150 -> 150 [150,170)");
	facts.stop = 120;
	assert_decision(facts, policy, "resume 150 -> 150");
}

TEST(what_is_done_ahead_is_left_out)
{
	const OffsetRange done[] = {{130, 140}, {190, 200}};
	PartitionFacts facts = partition_at(120);
	PartitionPolicy policy = {.on_out_of_range = OUT_OF_RANGE_NEAREST};

	facts.watermark.ahead = (RangeSet){done, lengthof(done)};
	assert_decision(facts, policy, "resume 120 -> 120 [120,130) [140,190)");
	facts.log.low = 135;
	assert_decision(facts, policy, "out_of_range 120 -> 135 [140,190)");
}

TEST(a_range_done_past_the_end_of_the_log_is_out_of_range)
{
	const OffsetRange done[] = {{190, 201}};
	PartitionFacts facts = partition_at(120);
	PartitionPolicy policy = {0};

	facts.watermark.ahead = (RangeSet){done, lengthof(done)};
	assert_decision(facts, policy, "out_of_range held 120 -> 120");
	policy.on_out_of_range = OUT_OF_RANGE_NEAREST;
	assert_decision(facts, policy, "out_of_range 201 -> 120 [120,200)");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(every_row_of_the_grid_gives_its_intended_answer),
		CASE(the_first_case_that_applies_wins),
		CASE(a_paused_partition_gets_its_first_position_and_no_work),
		CASE(only_skip_stays_out_of_range_quietly),
		CASE(a_lookback_beyond_the_log_is_not_held),
		CASE(a_lookback_may_reach_the_earliest_offset_exactly),
		CASE(work_ends_at_the_stop_which_never_rewinds),
		CASE(what_is_done_ahead_is_left_out),
		CASE(a_range_done_past_the_end_of_the_log_is_out_of_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
