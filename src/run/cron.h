/*
 * cron.h
 *	  A job's entries in pg_cron.
 */
#ifndef KS_RUN_CRON_H
#define KS_RUN_CRON_H

#include "store/jobs.h"

/* cron.c */
extern void cron_schedule(Job *job, const char *schedule, int workers);
extern void cron_unschedule(Job *job);

/* cron_database.c */
extern const char *cron_database(void);
extern bool cron_execute(const char *as_superuser, Oid role, const char *as_role);
extern PGDLLEXPORT void ks_cron_worker(Datum arg);

/* cron_login.c */
extern void cron_check_login(const char *database, const char *role);

#endif
