/*
 * test_watermark.c
 *	  Random histories of one partition, checked offset by offset.
 *
 * An auditor that knows nothing of ranges keeps one flag for each offset, and
 * changes it only on the word of the ledger.  Two promises follow if it never
 * objects and always agrees with the watermark: no offset is loaded twice
 * without a "rewound" row between, and none after the first position is passed
 * over without a row.
 */
#include "support/testing.h"

#include "core/cap.h"
#include "core/decide.h"

#define SPAN 120 /* offsets stay below this */
#define HISTORIES 2000
#define EVENTS 150
#define MAX_STEPS 12

/* The move that is being made, and so the rows that the ledger may get. */
typedef struct Licence
{
	OffsetRange load;
	OffsetRange pass;
	int64_t earliest;	 /* what is passed over below it is lost, and the rest skipped */
	int64_t rewind_from; /* SPAN if nothing may be rewound */
} Licence;

typedef struct World
{
	OffsetRange log;
	Watermark watermark;
	int64_t job_epoch;
	int64_t last_epoch;
	Step steps[MAX_STEPS]; /* of any earlier plans; they stay after they are advanced */
	int nsteps;

	/* The auditor's books. */
	bool accounted[SPAN];
	int64_t first; /* the first position, or the lowest rewound to; NO_OFFSET without one */
	int64_t epoch;
	Licence licence;
} World;

/* What the histories came across, to show that they are not all dull. */
static int rows_seen[LEDGER_REWOUND + 1];
static int verdicts_seen[STEP_OVERTAKEN + 1];

static const Licence no_licence = {.rewind_from = SPAN};

static bool
contains(OffsetRange range, int64_t offset)
{
	return range.low <= offset && offset < range.high;
}

static bool
set_contains(RangeSet set, int64_t offset)
{
	for (int i = 0; i < set.count; i++)
	{
		if (contains(set.ranges[i], offset))
			return true;
	}
	return false;
}

static bool
is_done(const World *world, int64_t offset)
{
	return offset < world->first || world->accounted[offset];
}

static int64_t
count_done(const World *world, OffsetRange range)
{
	int64_t count = 0;

	for (int64_t offset = range.low; offset < range.high; offset++)
		count += is_done(world, offset);
	return count;
}

static int64_t
end_of_done(const World *world)
{
	int64_t end = SPAN;

	while (end > 0 && !is_done(world, end - 1))
		end--;
	return end;
}

static void
assert_all_done(const World *world, OffsetRange range)
{
	for (int64_t offset = range.low; offset < range.high; offset++)
		assert_true(is_done(world, offset));
}

static void
audit_row(void *arg, LedgerKind kind, OffsetRange range)
{
	World *world = arg;
	const Licence *licence = &world->licence;

	rows_seen[kind]++;
	assert_true(0 <= range.low && range.low < range.high && range.high <= SPAN);
	for (int64_t offset = range.low; offset < range.high; offset++)
	{
		assert_int_equal(is_done(world, offset), kind == LEDGER_REWOUND);
		if (kind == LEDGER_REWOUND)
			assert_true(offset >= licence->rewind_from);
		else if (kind == LEDGER_LOADED)
			assert_true(contains(licence->load, offset));
		else
		{
			assert_true(contains(licence->pass, offset));
			assert_int_equal(kind, offset < licence->earliest ? LEDGER_LOST : LEDGER_SKIPPED);
		}
		world->accounted[offset] = kind != LEDGER_REWOUND;
	}
	if (kind == LEDGER_REWOUND && range.low < world->first)
		world->first = range.low;
}

static void
audit_watermark(const World *world)
{
	const Watermark *watermark = &world->watermark;
	int64_t end = watermark->next;

	for (int i = 0; i < watermark->ahead.count; i++)
	{
		OffsetRange range = watermark->ahead.ranges[i];

		assert_true(end < range.low && range.low < range.high);
		end = range.high;
	}
	assert_int_equal(watermark->epoch, world->epoch);
	assert_int_equal(watermark->next == NO_OFFSET, world->first == NO_OFFSET);
	for (int64_t offset = 0; offset < SPAN; offset++)
	{
		if ((offset < watermark->next || set_contains(watermark->ahead, offset)) !=
			is_done(world, offset))
			fail_msg("the watermark and the ledger disagree about offset %d", (int) offset);
	}
}

static Staleness
expected_verdict(const World *world, const Step *step)
{
	int64_t done = count_done(world, step->range);

	if (step->epoch != world->epoch || (world->first == NO_OFFSET && step->previous != NO_OFFSET))
		return STEP_OTHER_EPOCH;
	if (step->start < step->previous)
		return end_of_done(world) == step->previous ? STEP_FRESH : STEP_OVERTAKEN;
	if (done == 0)
		return STEP_FRESH;
	return done == step->range.high - step->range.low ? STEP_DONE : STEP_OVERTAKEN;
}

static Staleness
advance(World *world, const Step *step)
{
	LedgerSink ledger = {audit_row, world};
	Staleness verdict = expected_verdict(world, step);
	int64_t new_epoch = ++world->last_epoch;

	world->licence = no_licence;
	if (verdict == STEP_FRESH)
	{
		world->licence.load = step->range;
		world->licence.earliest = step->earliest;
		if (world->first == NO_OFFSET)
			world->first = step->start;
		else if (step->start < step->previous)
		{
			world->licence.pass = (OffsetRange){0, step->start};
			world->licence.rewind_from = step->start;
			world->epoch = new_epoch;
		}
		else if (step->previous != NO_OFFSET)
			world->licence.pass = (OffsetRange){step->previous, step->start};
	}

	assert_int_equal(watermark_advance(&world->watermark, step, new_epoch, &ledger), verdict);
	assert_all_done(world, world->licence.load);
	assert_all_done(world, world->licence.pass);
	if (world->licence.rewind_from < SPAN)
		assert_int_equal(end_of_done(world), step->range.high);
	verdicts_seen[verdict]++;
	return verdict;
}

/* A plan covers exactly what is not done from its start on, or all of that if it rewinds. */
static Decision
plan(const World *world, const PartitionPolicy *policy, int64_t stop)
{
	PartitionFacts facts = {world->watermark, true, true, false, world->log, stop};
	Decision decision = decide(&facts, policy);
	bool stays = policy->paused || decision.start == NO_OFFSET ||
				 (decision.reason == REASON_OUT_OF_RANGE && decision.start == decision.previous);
	bool rewinds = decision.start < decision.previous;

	for (int64_t offset = 0; offset < SPAN; offset++)
		assert_int_equal(set_contains(decision.work, offset),
						 !stays && offset >= decision.start && offset < stop &&
							 contains(world->log, offset) && (rewinds || !is_done(world, offset)));
	return decision;
}

/* Turns a decision into at most SPAN steps: cut short by the cap, and sliced unless it rewinds. */
static int
make_steps(const World *world, const Decision *decision, int64_t cap, Step *steps)
{
	CapShare shares[] = {{.backlog = ranges_total(decision->work)}, {.backlog = random_below(9)}};
	Step step = {{decision->start, decision->start},
				 decision->previous,
				 decision->start,
				 world->log.low,
				 world->watermark.epoch};
	int64_t allowed;
	int count = 0;

	cap_share(shares, lengthof(shares), cap);
	allowed = shares[0].allowed;
	for (int i = 0; i < decision->work.count; i++)
	{
		OffsetRange rest = decision->work.ranges[i];

		while (rest.low < rest.high && allowed > 0)
		{
			int64_t length = rest.high - rest.low < allowed ? rest.high - rest.low : allowed;

			if (!step_rewinds(&step) && random_chance(0.6))
				length = random_between(1, length);
			step.range = (OffsetRange){rest.low, rest.low + length};
			steps[count++] = step;
			rest.low += length;
			allowed -= length;
		}
	}
	if (count == 0 && decision->start != NO_OFFSET)
		steps[count++] = step;
	return count;
}

/* Adds a plan's steps to those of the plans that it competes with. */
static void
plan_at_random(World *world)
{
	PartitionPolicy policy = {.bootstrap = (BootstrapPolicy) random_below(BOOTSTRAP_SKIP + 1),
							  .lookback = random_below(20),
							  .on_out_of_range =
								  (OutOfRangePolicy) random_below(OUT_OF_RANGE_LATEST + 1),
							  .move_to_latest = random_chance(0.05),
							  .paused = random_chance(0.05)};
	Decision decision = plan(world, &policy, random_chance(0.1) ? random_below(SPAN) : INT64_MAX);
	Step steps[SPAN];
	int count =
		make_steps(world, &decision, random_chance(0.3) ? 1 + random_below(20) : INT64_MAX, steps);

	for (int i = 0; i < count; i++)
		world->steps[world->nsteps < MAX_STEPS ? world->nsteps++ : random_below(MAX_STEPS)] =
			steps[i];
}

static void
seek_at_random(World *world)
{
	LedgerSink ledger = {audit_row, world};
	int64_t offset = random_between(world->log.low, world->log.high);
	bool replaced = random_chance(0.2);
	bool rewinds = replaced || end_of_done(world) > world->log.high ||
				   count_done(world, (OffsetRange){0, offset + 1}) == offset + 1;

	world->licence =
		(Licence){.pass = {0, offset}, .earliest = world->log.low, .rewind_from = SPAN};
	if (rewinds)
		world->licence.rewind_from = replaced ? world->log.low : offset;
	if (world->first == NO_OFFSET)
		world->first = offset;
	world->epoch = ++world->last_epoch;

	watermark_seek(&world->watermark, offset, world->log, replaced, world->epoch, &ledger);
	assert_all_done(world, world->licence.pass);
	if (rewinds)
		assert_int_equal(end_of_done(world), offset);
}

/* The next position has the job's epoch again, so steps from before this may match it. */
static void
forget(World *world)
{
	LedgerSink ledger = {audit_row, world};

	world->licence = (Licence){.rewind_from = 0};
	watermark_forget(&world->watermark, &ledger);
	assert_int_equal(end_of_done(world), 0);

	world->watermark = (Watermark){.next = NO_OFFSET, .epoch = world->job_epoch};
	world->first = NO_OFFSET;
	world->epoch = world->job_epoch;
}

static void
do_something(World *world)
{
	OffsetRange *log = &world->log;
	int percent = random_below(100);

	if (percent < 50 && world->nsteps > 0)
		advance(world, &world->steps[random_below(world->nsteps)]);
	else if (percent < 72)
		plan_at_random(world);
	else if (percent < 88) /* new messages */
		log->high += random_between(0, (SPAN - 1 - log->high) / 8);
	else if (percent < 93) /* retention */
		log->low += random_between(0, (log->high - log->low) * 2 / 3);
	else if (percent < 96) /* truncation, or a new log */
	{
		log->low = random_chance(0.3) ? 0 : log->low;
		log->high = random_between(log->low, log->high);
	}
	else if (percent < 99)
		seek_at_random(world);
	else
		forget(world);
}

static void
live_a_history(World *world)
{
	*world = (World){.watermark = {.next = NO_OFFSET}, .first = NO_OFFSET};
	world->log.low = random_below(10);
	world->log.high = world->log.low + random_below(30);
	for (int events = random_below(EVENTS); events > 0; events--)
	{
		do_something(world);
		audit_watermark(world);
	}
}

TEST(no_offset_is_loaded_twice_or_passed_over_in_silence)
{
	for (int history = 0; history < HISTORIES; history++)
	{
		World world;

		live_a_history(&world);
		host_reset();
	}
	for (int kind = 0; kind < lengthof(rows_seen); kind++)
		assert_true(rows_seen[kind] > HISTORIES / 10);
	for (int verdict = 0; verdict < lengthof(verdicts_seen); verdict++)
		assert_true(verdicts_seen[verdict] > HISTORIES / 10);
}

TEST(after_any_history_one_plan_in_any_order_reaches_the_end)
{
	for (int history = 0; history < HISTORIES / 4; history++)
	{
		const PartitionPolicy policy = {.on_out_of_range = OUT_OF_RANGE_NEAREST};
		World world;
		Decision decision;
		Step steps[SPAN];

		live_a_history(&world);
		decision = plan(&world, &policy, INT64_MAX);
		for (int count = make_steps(&world, &decision, INT64_MAX, steps); count > 0; count--)
		{
			Step *step = &steps[random_below(count)];

			assert_int_equal(advance(&world, step), STEP_FRESH);
			*step = steps[count - 1];
		}
		assert_int_equal(world.watermark.next, world.log.high);
		assert_int_equal(world.watermark.ahead.count, 0);
		host_reset();
	}
}

TEST(only_an_empty_step_without_a_jump_moves_nothing)
{
	assert_false(step_moves(&(Step){.range = {5, 5}, .previous = 5, .start = 5}));
	assert_true(step_moves(&(Step){.range = {5, 6}, .previous = 5, .start = 5}));
	assert_true(step_moves(&(Step){.range = {5, 5}, .previous = NO_OFFSET, .start = 5}));
	assert_true(step_moves(&(Step){.range = {5, 5}, .previous = 9, .start = 5}));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(no_offset_is_loaded_twice_or_passed_over_in_silence),
		CASE(after_any_history_one_plan_in_any_order_reaches_the_end),
		CASE(only_an_empty_step_without_a_jump_moves_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
