/*
 * run.h
 *	  Loads a job's backlog, committing as it goes.
 */
#ifndef KS_RUN_RUN_H
#define KS_RUN_RUN_H

extern void run_job(const char *name);

#endif
