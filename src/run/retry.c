/*
 * retry.c
 *	  Loads a group as its job's owner, so that one failure holds only itself.
 *
 * The whole group is tried at once, which is the fast way.  If that fails, it
 * is rolled back and each unit is tried alone.  If a message is at fault, its
 * unit is tried a last time, in the slow way that tells which message it is.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "run/retry.h"
#include "store/names.h"
#include "util/attempt.h"
#include "util/role.h"
#include "util/words.h"
#include "write/batch.h"

/* What is rolled back if a write fails. */
typedef enum Grain
{
	GRAIN_GROUP,
	GRAIN_UNIT,
	GRAIN_MESSAGE
} Grain;

typedef struct Delivery
{
	const Job *job;
	Units units;
	UnitOutcome *outcomes;
	const char **handlers; /* each unit's, or NULL for a table */
	Grain grain;
} Delivery;

static void
set_all_constraints(bool deferred)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt, .deferred = deferred};

	AfterTriggerSetState(&statement);
}

static bool
same_handler(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* Shares out the time of one call by the offsets that each unit got through. */
static void
share_time(Units units, UnitOutcome **outcomes, int64 microseconds)
{
	double all = 0;

	for (int i = 0; i < units.count; i++)
		all += (double) (outcomes[i]->position - units.items[i].step.range.low);
	for (int i = 0; all > 0 && i < units.count; i++)
		outcomes[i]->amounts.microseconds =
			(int64) ((double) microseconds *
					 (double) (outcomes[i]->position - units.items[i].step.range.low) / all);
}

/* Delivers the units that have the given handler, and are not empty. */
static void
deliver_to(const Delivery *delivery, const char *handler)
{
	Units units = units_alloc(delivery->units.count);
	UnitOutcome **outcomes = palloc(delivery->units.count * sizeof(UnitOutcome *));
	TimestampTz start = GetCurrentTimestamp();

	for (int i = 0; i < delivery->units.count; i++)
	{
		if (unit_offsets(&delivery->units.items[i]) == 0 ||
			!same_handler(delivery->handlers[i], handler))
			continue;
		outcomes[units.count] = &delivery->outcomes[i];
		units.items[units.count++] = delivery->units.items[i];
	}
	if (units.count == 0)
		return;

	if (handler == NULL)
		transfer_to_tables(delivery->job, units, outcomes, delivery->grain == GRAIN_MESSAGE);
	else
	{
		function_call(function_lookup(handler, HANDLER_FUNCTION),
					  units_to_array(units, unit_descriptor()));
		for (int i = 0; i < units.count; i++)
			outcomes[i]->position = units.items[i].step.range.high;
	}
	share_time(units, outcomes, GetCurrentTimestamp() - start);
}

/*
 * Deferred constraints are checked before this returns: at commit their error
 * could be put down to no unit.  They cannot be deferred at all for another
 * role, nor while each row must answer for itself.  A unit that is tried alone
 * has to defer them anew, since the one before it left them immediate.
 */
static void
deliver(void *arg)
{
	const Delivery *delivery = arg;
	Oid owner = job_owner(delivery->job);
	List *handlers = NIL;
	RoleSwitch saved;

	if (owner != GetUserId() || delivery->grain != GRAIN_GROUP)
		set_all_constraints(owner == GetUserId() && delivery->grain == GRAIN_UNIT);

	saved = role_enter_untrusted(owner);
	deliver_to(delivery, NULL);
	for (int i = 0; i < delivery->units.count; i++)
	{
		const char *handler = delivery->handlers[i];

		if (handler == NULL || words_contain(handlers, handler))
			continue;
		handlers = lappend(handlers, unconstify(char *, handler));
		deliver_to(delivery, handler);
	}
	set_all_constraints(false);
	role_leave(saved);
}

static void
clear_outcomes(const Delivery *delivery)
{
	for (int i = 0; i < delivery->units.count; i++)
		delivery->outcomes[i] = (UnitOutcome){.position = delivery->units.items[i].step.range.low,
											  .amounts = UNKNOWN_AMOUNTS};
}

/* Returns the error of an attempt that was rolled back. */
static ErrorData *
try_delivery(Delivery *delivery)
{
	ErrorData *error;

	clear_outcomes(delivery);
	error = attempt(deliver, delivery);
	if (error == NULL)
		return NULL;
	clear_outcomes(delivery);

	/* A deadlock is no unit's fault, and is over only if the whole transaction lets go. */
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(error);
	return error;
}

/* "error" is what the unit has failed with alone, or NULL if it has not been tried so. */
static ErrorData *
try_unit(Delivery *one, ErrorData *error)
{
	if (error == NULL)
		error = try_delivery(one);
	if (error == NULL || one->handlers[0] != NULL || !is_messages_fault(error))
		return error;
	one->grain = GRAIN_MESSAGE;
	return try_delivery(one);
}

static ErrorData *
unit_error(const WorkUnit *unit, const ErrorData *cause)
{
	return error_make(cause->sqlerrcode,
					  psprintf("could not load work unit %s: %s", unit_name(unit), cause->message),
					  cause->detail, cause->hint);
}

/* Returns an outcome for each of some sorted units. */
UnitOutcome *
deliver_units(const Job *job, Units units)
{
	Delivery all = {.job = job,
					.units = units,
					.outcomes = palloc(units.count * sizeof(UnitOutcome)),
					.handlers = palloc(units.count * sizeof(char *))};
	ErrorData *group_error;
	const WorkUnit *failed = NULL;
	const char *last_handler = NULL; /* of the unit that was tried last, and its error */
	ErrorData *error = NULL;

	for (int i = 0; i < units.count; i++)
	{
		bool same_topic = i > 0 && strcmp(units.items[i].topic, units.items[i - 1].topic) == 0;

		all.handlers[i] =
			same_topic ? all.handlers[i - 1] : job_topic_options(job, units.items[i].topic).handler;
	}
	group_error = try_delivery(&all);
	if (group_error == NULL)
		return all.outcomes;

	for (int i = 0; i < units.count; i++)
	{
		Delivery one = {job, {&units.items[i], 1}, &all.outcomes[i], &all.handlers[i], GRAIN_UNIT};

		if (unit_offsets(&units.items[i]) == 0 ||
			(failed != NULL && same_partition(failed, &units.items[i])))
			continue;

		/* What cannot be reached, be it Kafka or a handler's server, is not waited for each time.
		 */
		if (error == NULL || !same_handler(last_handler, all.handlers[i]) ||
			error->sqlerrcode != ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION)
			error = try_unit(&one, units.count == 1 ? group_error : NULL);
		last_handler = all.handlers[i];
		if (error != NULL)
			one.outcomes->error = unit_error(&units.items[i], error);
		if (one.outcomes->error != NULL)
			failed = &units.items[i];
	}
	return all.outcomes;
}
