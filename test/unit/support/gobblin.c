/*
 * gobblin.c
 *	  A model of Apache Gobblin's two packers, for inputs with no recorded answer.
 *
 * test_pack_quality.c holds it to the answers that Gobblin itself gave.
 */
#include "packing.h"

#include <math.h>
#include <stdlib.h>

#include "core/host.h"

/* The bi-level packer aims at this many bundles for each group. */
#define BUNDLES_PER_GROUP 3.0

/* A bundle of units, which is placed as a whole, or a group of bundles. */
typedef struct Bin
{
	double size;
	int count; /* of the things that were put in it */
	int id;
} Bin;

typedef struct Bundling
{
	Bin *bundles;
	int count;
	int *bundle_of; /* the id of each unit's bundle */
} Bundling;

static int
largest_first(const void *left, const void *right)
{
	const Bin *a = left;
	const Bin *b = right;

	return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : a->id - b->id;
}

/* What Gobblin balances: a size, raised by the number of things that make it up. */
static double
load(const Bin *bin)
{
	return fmax(bin->size, 0.01) * log10(fmax(bin->count, 2));
}

static Bundling
bundling_create(const PackingCase *input)
{
	return (Bundling){.bundles = host_alloc((size_t) input->nunits, sizeof(Bin)),
					  .bundle_of = host_alloc((size_t) input->nunits, sizeof(int))};
}

static void
add_to_bundle(Bundling *bundling, int bundle, const PackingCase *input, int unit)
{
	if (bundle == bundling->count)
		bundling->bundles[bundling->count++].id = bundle;
	bundling->bundles[bundle].size += input->units[unit].size;
	bundling->bundles[bundle].count++;
	bundling->bundle_of[unit] = bundle;
}

/* Puts the bundles, largest first, into the group of least load, and frees them. */
static Outcome
place_bundles(const PackingCase *input, Bundling *bundling)
{
	Bin *groups = host_alloc((size_t) input->max_groups, sizeof(Bin));
	int *group_of = host_alloc((size_t) bundling->count, sizeof(int));
	int *last_topic = host_alloc((size_t) input->max_groups, sizeof(int)); /* counted from 1 */
	Outcome outcome = {0};

	qsort(bundling->bundles, (size_t) bundling->count, sizeof(Bin), largest_first);
	for (int i = 0; i < bundling->count; i++)
	{
		int least = 0;

		for (int group = 1; group < input->max_groups; group++)
		{
			if (load(&groups[group]) < load(&groups[least]))
				least = group;
		}
		groups[least].size += bundling->bundles[i].size;
		groups[least].count++;
		group_of[bundling->bundles[i].id] = least;
		outcome.heaviest = fmax(outcome.heaviest, groups[least].size);
	}

	for (int i = 0; i < input->nunits; i++)
	{
		int *last = &last_topic[group_of[bundling->bundle_of[i]]];

		if (input->units[i].size > 0 && *last != input->units[i].topic + 1)
		{
			*last = input->units[i].topic + 1;
			outcome.pairs++;
		}
	}

	host_free(last_topic);
	host_free(group_of);
	host_free(groups);
	host_free(bundling->bundle_of);
	host_free(bundling->bundles);
	return outcome;
}

/* Each unit is placed alone, but for a topic's empty units, which go together. */
Outcome
model_single_level(const PackingCase *input)
{
	Bundling bundling = bundling_create(input);
	int last_empty = -1;

	for (int i = 0; i < input->nunits; i++)
	{
		int bundle = bundling.count;

		if (input->units[i].size == 0)
		{
			if (last_empty >= 0 && input->units[last_empty].topic == input->units[i].topic)
				bundle = bundling.bundle_of[last_empty];
			last_empty = i;
		}
		add_to_bundle(&bundling, bundle, input, i);
	}
	return place_bundles(input, &bundling);
}

/* Bundles the units [first, end) of one topic, largest first, each in the fullest with room. */
static void
bundle_topic(Bundling *bundling, const PackingCase *input, int first, int end, double capacity)
{
	Bin *order = host_alloc((size_t) (end - first), sizeof(Bin));
	int first_bundle = bundling->count;

	for (int i = first; i < end; i++)
		order[i - first] = (Bin){.size = input->units[i].size, .id = i};
	qsort(order, (size_t) (end - first), sizeof(Bin), largest_first);

	for (int i = 0; i < end - first; i++)
	{
		int best = bundling->count;

		for (int bundle = first_bundle; bundle < bundling->count; bundle++)
		{
			const Bin *bin = &bundling->bundles[bundle];

			if (bin->size + order[i].size <= capacity &&
				(best == bundling->count || load(bin) > load(&bundling->bundles[best])))
				best = bundle;
		}
		add_to_bundle(bundling, best, input, order[i].id);
	}
	host_free(order);
}

Outcome
model_bi_level(const PackingCase *input)
{
	Bundling bundling = bundling_create(input);
	double total = total_size(input->units, input->nunits);

	for (int first = 0, end = 0; first < input->nunits; first = end)
	{
		while (end < input->nunits && input->units[end].topic == input->units[first].topic)
			end++;
		bundle_topic(&bundling, input, first, end, total / input->max_groups / BUNDLES_PER_GROUP);
	}
	return place_bundles(input, &bundling);
}
