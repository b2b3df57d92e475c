/*
 * unit.h
 *	  The types work_unit and work_group, in C and as datums.
 */
#ifndef KS_UTIL_UNIT_H
#define KS_UTIL_UNIT_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/jsonb.h"

#include "core/watermark.h"

/* A null is NULL, or a negative number. */
typedef struct WorkUnit
{
	const char *job;
	const char *topic;
	int32 partition;
	int32 leader_id;
	Step step; /* the watermarks; the previous, start and earliest offset; the epoch */
	double size;
	const char *reason;
	int64 latest;
	const char *leader_host;
	Jsonb *properties;
	const char *error;
	const char *topic_id;
	bool ordered; /* not in SQL: its messages must be applied in order, so it is never sliced */
} WorkUnit;

typedef struct Units
{
	WorkUnit *items;
	int count;
} Units;

typedef struct WorkGroup
{
	int64 id;
	Units units;
} WorkGroup;

/* Which fields a call needs, besides the topic, the partition and the watermarks. */
typedef enum UnitUse
{
	UNITS_TO_PACK,
	UNITS_TO_READ,
	UNITS_TO_ADVANCE
} UnitUse;

static inline int64
unit_offsets(const WorkUnit *unit)
{
	return unit->step.range.high - unit->step.range.low;
}

extern int compare_partition_keys(const char *topic_a, int32 a, const char *topic_b, int32 b);
extern bool same_partition(const WorkUnit *a, const WorkUnit *b);
extern char *unit_name(const WorkUnit *unit);
extern WorkUnit unit_slice(const WorkUnit *unit, int64 low, int64 high);

extern Units units_alloc(int capacity);
extern void units_sort(Units units);
extern Units units_of_groups(List *groups);
extern Units units_next_job(Units *units);
extern double units_size(Units units);

extern TupleDesc unit_descriptor(void);
extern HeapTuple unit_to_tuple(const WorkUnit *unit, TupleDesc desc);
extern Datum units_to_array(Units units, TupleDesc desc);
extern Units units_from_datum(Datum unit, UnitUse use);
extern Units units_from_array(Datum array, UnitUse use);

#endif
