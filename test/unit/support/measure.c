/*
 * measure.c
 *	  The measures that packings are compared by.
 */
#include "packing.h"

#include <math.h>

#include "core/host.h"

double
total_size(const PackUnit *units, int nunits)
{
	double total = 0;

	for (int i = 0; i < nunits; i++)
		total += units[i].size;
	return total;
}

/* No packing of whole units has a lighter heaviest group. */
double
lower_bound(const PackingCase *input)
{
	double bound = total_size(input->units, input->nunits) / input->max_groups;

	for (int i = 0; i < input->nunits; i++)
		bound = fmax(bound, input->units[i].size);
	return bound;
}

Outcome
measure(const PackUnit *units, int nunits, Packing packing)
{
	Outcome outcome = {.cuts = packing.nslices - nunits};

	for (int i = 0; i < packing.nslices;)
	{
		int group = packing.slices[i].group;
		int topic = -1;
		double size = 0;

		for (; i < packing.nslices && packing.slices[i].group == group; i++)
		{
			const PackSlice *slice = &packing.slices[i];

			size += slice->size;
			if (slice->size > 0 && units[slice->unit].topic != topic)
			{
				topic = units[slice->unit].topic;
				outcome.pairs++;
			}
		}
		outcome.heaviest = fmax(outcome.heaviest, size);
	}
	return outcome;
}

Outcome
pack_case(const PackingCase *input, Packer packer, bool split)
{
	PackOptions options = {.packer = packer, .max_groups = input->max_groups, .split = split};
	Packing packing = pack_units(input->units, input->nunits, &options);
	Outcome outcome = measure(input->units, input->nunits, packing);

	host_free(packing.slices);
	return outcome;
}
