/*
 * schedules.c
 *	  The SQL functions that put a job on pg_cron, and take it off.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"

#include "api/calls.h"
#include "run/cron.h"
#include "util/words.h"

PG_FUNCTION_INFO_V1(ks_schedule);
PG_FUNCTION_INFO_V1(ks_unschedule);
PG_FUNCTION_INFO_V1(ks_unschedule_on_drop);

#define MAX_WORKERS 64

Datum
ks_schedule(PG_FUNCTION_ARGS)
{
	Job *job = job_to_change(fcinfo, JOB_LOCK_PLAN);
	const char *schedule = trimmed(text_argument(fcinfo, 1, "schedule"));
	int workers = PG_ARGISNULL(2) ? 1 : PG_GETARG_INT32(2);

	if (workers < 1 || workers > MAX_WORKERS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value %d for argument \"workers\"", workers),
				errhint("It must be from 1 to %d.", MAX_WORKERS));
	job_require_destination(job);
	cron_schedule(job, schedule, workers);
	PG_RETURN_VOID();
}

Datum
ks_unschedule(PG_FUNCTION_ARGS)
{
	cron_unschedule(job_to_mend(fcinfo, JOB_LOCK_PLAN));
	PG_RETURN_VOID();
}

/* pg_cron would go on calling a procedure that is gone. */
Datum
ks_unschedule_on_drop(PG_FUNCTION_ARGS)
{
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");

	/* This fires before the DROP checks its permissions, which only a superuser will pass. */
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!superuser() || !IsA(statement, DropStmt) ||
		!list_member(((DropStmt *) statement)->objects, makeString(EXTENSION_NAME)))
		PG_RETURN_NULL();

	cron_unschedule_all();
	PG_RETURN_NULL();
}
