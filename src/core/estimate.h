/*
 * estimate.h
 *	  The cost of an offset, in bytes or in time, learnt from earlier loads.
 *
 * A cost that is not above zero means that none is known.
 */
#ifndef KS_CORE_ESTIMATE_H
#define KS_CORE_ESTIMATE_H

#define DEFAULT_RECORD_BYTES 1024.0
#define DEFAULT_RECORD_MS 1.0

typedef struct RecordCost
{
	int topic; /* the partitions of a topic are next to each other */
	double cost;
} RecordCost;

extern double estimate_learn(double average, double sample);
extern void estimate_fill(RecordCost *partitions, int count, double fallback);

#endif
