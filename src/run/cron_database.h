/*
 * cron_database.h
 *	  Runs SQL in the one database where pg_cron lives.
 */
#ifndef KS_RUN_CRON_DATABASE_H
#define KS_RUN_CRON_DATABASE_H

extern const char *cron_database(void);
extern bool cron_execute(const char *as_superuser, Oid role, const char *as_role);
extern const char *cron_ask(const char *query);
extern PGDLLEXPORT void ks_cron_worker(Datum arg);

#endif
