/*
 * advance.c
 *	  Records work units as done, in the caller's transaction.
 *
 * This serves advance, take, claim and run.  The arithmetic is in
 * core/watermark.c; here the rows are locked, read and written.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "core/estimate.h"
#include "engine/advance.h"
#include "engine/transaction.h"
#include "kafka/kafka.h"

/* The part of a total that falls before a point, so that the parts add up exactly. */
static int64
part_before(int64 total, double offsets, double all_offsets)
{
	double part = (double) total * (offsets / all_offsets);

	return offsets < all_offsets && part < (double) total ? (int64) part : total;
}

static int64
share_of(int64 total, double before, double after, double all_offsets)
{
	if (total < 0 || before == after)
		return -1;
	return part_before(total, after, all_offsets) - part_before(total, before, all_offsets);
}

/* Divides amounts that are known only for all units together, by their offsets. */
UnitReport *
share_amounts(Units units, Amounts total)
{
	UnitReport *reports = palloc0(units.count * sizeof(UnitReport));
	double all = 0;
	double before = 0;

	for (int i = 0; i < units.count; i++)
		all += (double) unit_offsets(&units.items[i]);
	for (int i = 0; i < units.count; i++)
	{
		double after = before + (double) unit_offsets(&units.items[i]);

		reports[i].amounts = (Amounts){share_of(total.messages, before, after, all),
									   share_of(total.bytes, before, after, all),
									   share_of(total.microseconds, before, after, all)};
		before = after;
	}
	return reports;
}

/*
 * The watermarks of the units that have something to write.  Sets place[i] to
 * that of unit i, or to -1.
 */
static Watermarks
fetch_watermarks(const Job *job, Units units, const UnitReport *reports, bool lock, int *place)
{
	Watermarks wanted = {palloc(units.count * sizeof(StoredWatermark)), 0};
	Watermarks first_positions = {palloc(units.count * sizeof(StoredWatermark)), 0};
	const WorkUnit *before = NULL;

	for (int i = 0; i < units.count; i++)
	{
		const WorkUnit *unit = &units.items[i];

		place[i] = -1;
		if (!step_moves(&unit->step) && (reports == NULL || reports[i].error == NULL))
			continue;
		if (before == NULL || !same_partition(before, unit))
		{
			StoredWatermark absent = watermark_absent(unit->topic, unit->partition, job->epoch);

			wanted.items[wanted.count++] = absent;
			absent.position.next = unit->step.start;
			if (unit->step.previous == NO_OFFSET && unit->step.epoch == job->epoch)
				first_positions.items[first_positions.count++] = absent;
		}
		place[i] = wanted.count - 1;
		before = unit;
	}

	if (lock)
		watermarks_create(job->name, first_positions);
	watermarks_fetch(job->name, wanted, lock);
	return wanted;
}

/* Only move_to_latest may carry a watermark over to a topic that was replaced. */
static Staleness
check_unit(const StoredWatermark *watermark, const WorkUnit *unit)
{
	if (kafka_identity_change(watermark->topic_id, unit->topic_id) != NULL &&
		(unit->reason == NULL || strcmp(unit->reason, reason_name(REASON_MOVE_TO_LATEST)) != 0))
		return STEP_OTHER_EPOCH;
	return watermark_check(&watermark->position, &unit->step);
}

/* A rewind changes the epoch itself, so its repeat is known by its range alone. */
static bool
was_advanced(const StoredWatermark *watermark, const WorkUnit *unit, Staleness staleness)
{
	return staleness == STEP_DONE || (staleness == STEP_OTHER_EPOCH && step_rewinds(&unit->step) &&
									  watermark->position.next >= unit->step.range.high);
}

static void
raise_stale(const Job *job, const WorkUnit *unit, Staleness staleness)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("work unit %s is stale for job \"%s\"", unit_name(unit), job->name),
			staleness == STEP_OTHER_EPOCH
				? errdetail("It was planned before a seek or a rewind, or for another job.")
			: staleness == STEP_DONE ? errdetail("It has been advanced already.")
									 : errdetail("Another unit has advanced part of it."),
			errhint("Roll back what was loaded from it, and plan again."));
}

static void
apply_unit(StoredWatermark *watermark, const WorkUnit *unit, const UnitReport *report,
		   Ledger *ledger)
{
	double offsets = (double) unit_offsets(unit);

	ledger->topic = unit->topic;
	ledger->partition = unit->partition;
	ledger->reason = unit->reason;
	ledger->amounts = report->amounts;
	watermark_advance(&watermark->position, &unit->step,
					  step_rewinds(&unit->step) ? new_epoch() : 0, &ledger->sink);

	/* Slices finish in any order, so an error stands until its own offset is done. */
	if (watermark->position.next > watermark->error_offset || step_rewinds(&unit->step))
		watermark->error = NULL;
	if (report->error != NULL &&
		(watermark->error == NULL || unit->step.range.high <= watermark->error_offset))
	{
		watermark->error = report->error;
		watermark->error_offset = unit->step.range.high;
	}

	/* An identity from a librdkafka without topic ids does not replace one that has them. */
	if (unit->topic_id != NULL &&
		(watermark->topic_id == NULL ||
		 kafka_identity_change(watermark->topic_id, unit->topic_id) != NULL ||
		 strlen(unit->topic_id) > strlen(watermark->topic_id)))
		watermark->topic_id = unit->topic_id;
	if (offsets > 0)
	{
		watermark->record_bytes =
			estimate_learn(watermark->record_bytes, (double) report->amounts.bytes / offsets);
		watermark->record_ms = estimate_learn(
			watermark->record_ms, (double) report->amounts.microseconds / 1000 / offsets);
		watermark->last_progress_at = GetCurrentTimestamp();
	}
	watermark->changed = true;
}

/*
 * Advances sorted units of a job that is locked, and returns their number of
 * offsets.  "reports" has one for each unit, or is NULL.
 */
int64
advance_units(const Job *job, Units units, const UnitReport *reports, bool if_not_done)
{
	const UnitReport unknown = {UNKNOWN_AMOUNTS};
	int *place = palloc(units.count * sizeof(int));
	Watermarks watermarks = fetch_watermarks(job, units, reports, true, place);
	Ledger *ledger = ledger_begin();
	bool measured = true;
	int64 offsets = 0;

	for (int i = 0; i < units.count; i++)
	{
		const WorkUnit *unit = &units.items[i];
		const UnitReport *report = reports != NULL ? &reports[i] : &unknown;
		StoredWatermark *watermark;
		Staleness staleness;

		CHECK_FOR_INTERRUPTS();
		if (place[i] < 0)
			continue;
		watermark = &watermarks.items[place[i]];
		staleness = check_unit(watermark, unit);
		if (if_not_done && was_advanced(watermark, unit, staleness))
			continue;
		if (staleness != STEP_FRESH)
			raise_stale(job, unit, staleness);

		apply_unit(watermark, unit, report, ledger);
		measured &= report->amounts.bytes >= 0 || unit_offsets(unit) == 0;
		if (pg_add_s64_overflow(offsets, unit_offsets(unit), &offsets))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("the units have more offsets than bigint holds"));
	}

	watermarks_store(job->name, watermarks);
	ledger_write(job->name, ledger);
	if (watermarks.count > 0)
		transaction_moved(job, measured);
	return offsets;
}

/* Those of some sorted units that could be advanced now, and would change something. */
Units
units_not_stale(const Job *job, Units units)
{
	int *place = palloc(units.count * sizeof(int));
	Watermarks watermarks = fetch_watermarks(job, units, NULL, false, place);
	Units fresh = units_alloc(units.count);

	for (int i = 0; i < units.count; i++)
	{
		if (place[i] >= 0 && check_unit(&watermarks.items[place[i]], &units.items[i]) == STEP_FRESH)
			fresh.items[fresh.count++] = units.items[i];
	}
	return fresh;
}
