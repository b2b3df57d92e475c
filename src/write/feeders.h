/*
 * feeders.h
 *	  Which topics go into a table, and how many partitions they have.
 */
#ifndef KS_WRITE_FEEDERS_H
#define KS_WRITE_FEEDERS_H

#include "store/jobs.h"

typedef struct Feeders Feeders;

extern Feeders *feeders_create(const Job *job);
extern int feeders_count_partitions(Feeders *feeders, const char *topic);
extern const char *feeders_other_topic(Feeders *feeders, const char *topic, const char *table);

#endif
