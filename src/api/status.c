/*
 * status.c
 *	  The SQL function status.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "api/calls.h"
#include "plan/status.h"

PG_FUNCTION_INFO_V1(ks_status);

/* The named job, or all that the caller may see. */
static List *
visible_jobs(char *name)
{
	bool monitors = has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
	List *jobs = NIL;
	ListCell *cell;

	foreach(cell, name != NULL ? list_make1(name) : job_names())
	{
		Job *job = job_find(lfirst(cell));

		if (job != NULL && (monitors || job_is_callers(job)))
			jobs = lappend(jobs, job);
	}
	if (name != NULL && jobs == NIL)
		job_not_found(name);
	return jobs;
}

Datum
ks_status(PG_FUNCTION_ARGS)
{
	List *rows = jobs_status(visible_jobs(optional_text(fcinfo, 0)));
	ResultSet result = result_begin(fcinfo);
	ListCell *cell;

	foreach(cell, rows)
	{
		const StatusRow *status = lfirst(cell);
		Row row = {0};

		row_add_text(&row, status->job);
		row_add_text(&row, status->topic);
		row_add_int4(&row, status->partition);
		row_add_text(&row, status->state);
		row_add_int8(&row, status->lag);
		row_add(&row, TIMESTAMPTZOID, TimestampTzGetDatum(status->last_progress_at),
				TIMESTAMP_IS_NOBEGIN(status->last_progress_at));
		row_add(&row, INT8OID, Int64GetDatum(status->retention_margin), !status->has_margin);
		row_add_text(&row, status->error);
		result_add(result, &row);
	}
	return (Datum) 0;
}
