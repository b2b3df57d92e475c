/*
 * runners.h
 *	  What may run each job unattended.
 */
#ifndef KS_STORE_RUNNERS_H
#define KS_STORE_RUNNERS_H

#include "store/jobs.h"

#define RUNNER_CRON "pg_cron"

extern void runner_set(const Job *job, const char *runner, int workers);
extern void runner_remove(const Job *job, const char *runner);
extern ErrorData *runner_restored_schedule(const Job *job);

#endif
