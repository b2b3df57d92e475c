/*
 * mirror.h
 *	  Copies a job's watermarks to its commit_group, for lag dashboards.
 */
#ifndef KS_COMMIT_MIRROR_H
#define KS_COMMIT_MIRROR_H

typedef struct Mirror Mirror;

extern Mirror *mirror_prepare(const char *job);
extern void mirror_send(const Mirror *mirror);

#endif
