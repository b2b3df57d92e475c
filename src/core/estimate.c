/*
 * estimate.c
 *	  The cost of an offset, in bytes or in time, learnt from earlier loads.
 *
 * Costs differ by factors, not by amounts, so all means here are geometric.
 */
#include "core/estimate.h"

#include <math.h>

/* Together these let one load change an average by a factor of 1.52 at most. */
#define SAMPLE_WEIGHT 0.3
#define SAMPLE_MAX_RATIO 4.0

/* The moving average after one more sample. */
double
estimate_learn(double average, double sample)
{
	if (!(sample > 0) || isinf(sample))
		return average;
	if (!(average > 0))
		return sample;
	return average *
		   pow(fmin(fmax(sample / average, 1 / SAMPLE_MAX_RATIO), SAMPLE_MAX_RATIO), SAMPLE_WEIGHT);
}

static double
mean_of_known(const RecordCost *partitions, int count, double fallback)
{
	double sum = 0;
	int known = 0;

	for (int i = 0; i < count; i++)
	{
		if (partitions[i].cost > 0)
		{
			sum += log(partitions[i].cost);
			known++;
		}
	}
	return known > 0 ? exp(sum / known) : fallback;
}

/* Gives each partition without a cost that of its topic, else of the job, else the fallback. */
void
estimate_fill(RecordCost *partitions, int count, double fallback)
{
	double job_cost = mean_of_known(partitions, count, fallback);

	for (int first = 0, end = 0; first < count; first = end)
	{
		double topic_cost;

		while (end < count && partitions[end].topic == partitions[first].topic)
			end++;
		topic_cost = mean_of_known(partitions + first, end - first, job_cost);
		for (int i = first; i < end; i++)
		{
			if (!(partitions[i].cost > 0))
				partitions[i].cost = topic_cost;
		}
	}
}
