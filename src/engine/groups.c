/*
 * groups.c
 *	  Packs work units into groups.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "miscadmin.h"

#include "core/host.h"
#include "engine/plan.h"

PackOptions
job_pack_options(const Job *job)
{
	return (PackOptions){.packer = job->options.packer,
						 .max_groups = (int) Min(job->options.max_groups, PG_INT32_MAX),
						 .target_group_size = job->options.target_group_size,
						 .split = job->options.split};
}

/* Tells apart two units with the same offsets by whatever else they hold. */
static int
compare_images(const WorkUnit *a, const WorkUnit *b, TupleDesc desc)
{
	HeapTuple x = unit_to_tuple(a, desc);
	HeapTuple y = unit_to_tuple(b, desc);
	int order = x->t_len != y->t_len ? (x->t_len < y->t_len ? -1 : 1)
									 : memcmp(x->t_data, y->t_data, x->t_len);

	heap_freetuple(x);
	heap_freetuple(y);
	return order;
}

/* A total order, so that the order of the input cannot change the answer. */
static int
compare_for_packing(const void *left, const void *right, void *desc)
{
	const WorkUnit *a = *(WorkUnit *const *) left;
	const WorkUnit *b = *(WorkUnit *const *) right;
	int order = compare_partition_keys(a->topic, a->partition, b->topic, b->partition);

	CHECK_FOR_INTERRUPTS();
	if (order != 0)
		return order;
	if (a->step.range.low != b->step.range.low)
		return a->step.range.low < b->step.range.low ? -1 : 1;
	return compare_images(a, b, desc);
}

/* Groups are numbered from 1, heaviest first, and their units are in order. */
List *
pack_groups(Units units, const PackOptions *options)
{
	WorkUnit **sorted = host_alloc(units.count, sizeof(WorkUnit *));
	PackUnit *input = host_alloc(units.count, sizeof(PackUnit));
	WorkGroup *group = NULL;
	List *groups = NIL;
	Packing packing;
	Units slices;

	if (isinf(units_size(units)))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the sizes of the work units add up to more than float8 holds"),
				errhint("Use a smaller unit of size."));

	for (int i = 0; i < units.count; i++)
		sorted[i] = &units.items[i];
	qsort_arg(sorted, units.count, sizeof(WorkUnit *), compare_for_packing, unit_descriptor());
	for (int i = 0, topic = 0; i < units.count; i++)
	{
		const WorkUnit *unit = sorted[i];

		CHECK_FOR_INTERRUPTS();
		topic += i > 0 && strcmp(unit->topic, sorted[i - 1]->topic) != 0;
		input[i] = (PackUnit){.low = unit->step.range.low,
							  .high = unit->step.range.high,
							  .size = unit->size,
							  .topic = topic,
							  .splittable = !unit->ordered &&
											!(unit->step.start >= 0 && step_rewinds(&unit->step))};
	}

	packing = pack_units(input, units.count, options);
	slices = units_alloc(packing.nslices);
	for (int i = 0; i < packing.nslices; i++)
	{
		const PackSlice *slice = &packing.slices[i];
		WorkUnit *unit = &slices.items[i];

		CHECK_FOR_INTERRUPTS();
		if (group == NULL || group->id != slice->group + 1)
		{
			group = palloc(sizeof(WorkGroup));
			*group = (WorkGroup){slice->group + 1, {unit, 0}};
			groups = lappend(groups, group);
		}
		*unit = *sorted[slice->unit];
		unit->step.range = (OffsetRange){slice->low, slice->high};
		unit->size = slice->size;
		group->units.count++;
	}
	return groups;
}
