/*
 * run.h
 *	  Loads a job's backlog, committing as it goes.
 */
#ifndef KS_ENGINE_RUN_H
#define KS_ENGINE_RUN_H

extern void run_job(const char *name);

#endif
