/*
 * cron_login.h
 *	  Foresees whether pg_cron's jobs can log in.
 */
#ifndef KS_RUN_CRON_LOGIN_H
#define KS_RUN_CRON_LOGIN_H

extern void cron_check_login(const char *database, const char *role);

#endif
