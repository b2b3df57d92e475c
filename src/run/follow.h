/*
 * follow.h
 *	  Loads a job's messages as they arrive.
 */
#ifndef KS_RUN_FOLLOW_H
#define KS_RUN_FOLLOW_H

/* Asked at the start of each transaction.  An error that it raises is not survived. */
typedef bool (*FollowWanted)(const char *job);

extern void follow_job(const char *name, FollowWanted is_wanted);
extern void follow_in_session(const char *name);

#endif
