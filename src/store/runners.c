/*
 * runners.c
 *	  What may run each job unattended.
 *
 * pg_dump leaves this table out, while standbys, physical backups and
 * pg_upgrade keep it.  That is how a restored copy is told from the original.
 */
#include "postgres.h"

#include "store/query.h"
#include "store/runners.h"
#include "util/attempt.h"

static Row
runner_params(const Job *job, const char *runner)
{
	Row params = job_params(job->name);

	row_add_text(&params, runner);
	return params;
}

/* Lets the runner run the job, or changes its number of workers.  Needs JOB_LOCK_PLAN. */
void
runner_set(const Job *job, const char *runner, int workers)
{
	static CatalogQuery query = {
		"INSERT INTO kafka_source.runners (job, runner, workers) VALUES ($1, $2, $3)"
		" ON CONFLICT (job, runner) DO UPDATE SET workers = $3"};
	Row params = runner_params(job, runner);

	row_add_int4(&params, workers);
	catalog_query(&query, &params);
}

/* Does nothing if the job has no such runner.  Needs JOB_LOCK_PLAN. */
void
runner_remove(const Job *job, const char *runner)
{
	static CatalogQuery query = {"DELETE FROM kafka_source.runners WHERE job = $1 AND runner = $2"};
	Row params = runner_params(job, runner);

	catalog_query(&query, &params);
}

/* The error to give if the job's schedule came with a dump and was not renewed, or else NULL. */
ErrorData *
runner_restored_schedule(const Job *job)
{
	static CatalogQuery query = {"SELECT FROM kafka_source.runners WHERE job = $1 AND runner = $2"};
	Row params = runner_params(job, RUNNER_CRON);

	if (job->schedule == NULL || catalog_query(&query, &params).count > 0)
		return NULL;
	return error_make(
		ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		psprintf(
			"the schedule of job \"%s\" came with a dump, and waits for kafka_source.schedule()",
			job->name),
		NULL,
		psprintf("When the restore is complete, call kafka_source.schedule(%s, %s); or "
				 "kafka_source.unschedule(), if this copy is not to load.",
				 quote_literal_cstr(job->name), quote_literal_cstr(job->schedule)));
}
