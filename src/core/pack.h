/*
 * pack.h
 *	  Divides work units among groups so that the heaviest group is light.
 */
#ifndef KS_CORE_PACK_H
#define KS_CORE_PACK_H

#include <stdbool.h>
#include <stdint.h>

typedef enum Packer
{
	PACKER_BALANCED,
	PACKER_BY_TOPIC
} Packer;

/* A work unit, as far as packing cares. */
typedef struct PackUnit
{
	int64_t low; /* offsets [low, high), with 0 <= low <= high */
	int64_t high;
	double size;	 /* finite and not negative, and so is the sum of all */
	int topic;		 /* numbered from 0 without gaps, and never decreasing */
	bool splittable; /* may be cut by offset */
} PackUnit;

typedef struct PackOptions
{
	Packer packer;
	int max_groups;			  /* at least 1 */
	double target_group_size; /* 0 for none */
	bool split;
} PackOptions;

/* A unit, or a slice of one, and the group that it went to. */
typedef struct PackSlice
{
	int64_t low;
	int64_t high;
	double size;
	int unit; /* index into the input */
	int group;
} PackSlice;

typedef struct Packing
{
	PackSlice *slices; /* ordered by group, unit and offset; from host_alloc */
	int nslices;
	int ngroups; /* numbered from 0, heaviest first; each has a slice */
} Packing;

/*
 * The answer depends on the arguments alone.  Callers put the units in order
 * of topic, partition and offset, so that it does not depend on how they came.
 */
extern Packing pack_units(const PackUnit *units, int nunits, const PackOptions *options);

#endif
