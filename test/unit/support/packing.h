/*
 * packing.h
 *	  Inputs for the packers, and the measures that they are compared by.
 */
#ifndef KS_TEST_PACKING_H
#define KS_TEST_PACKING_H

#include "core/pack.h"

typedef enum Family
{
	FAMILY_UNIFORM,
	FAMILY_ZIPF,
	FAMILY_HOT_PARTITION,
	FAMILY_TINY_TOPICS,
	FAMILY_FEW_PER_GROUP,
	FAMILY_MOSTLY_EMPTY
} Family;

#define NFAMILIES (FAMILY_MOSTLY_EMPTY + 1)

typedef struct Outcome
{
	double heaviest; /* the size of the heaviest group */
	int pairs;		 /* (topic, group) pairs among units that have a size */
	int cuts;
} Outcome;

/* A unit's size is its number of offsets. */
typedef struct PackingCase
{
	Family family;
	PackUnit *units;
	int nunits;
	int max_groups;
	Outcome single_level; /* what Gobblin's packers make of it */
	Outcome bi_level;
} PackingCase;

typedef struct CaseSet
{
	PackingCase *cases;
	int count;
} CaseSet;

/* cases.c */
extern const char *const family_names[NFAMILIES];
extern CaseSet recorded_cases(void);
extern CaseSet generated_cases(int per_family);
extern PackingCase generate_case(Family family, int nunits);

/* gobblin.c */
extern Outcome model_single_level(const PackingCase *input);
extern Outcome model_bi_level(const PackingCase *input);

/* measure.c */
extern double total_size(const PackUnit *units, int nunits);
extern double lower_bound(const PackingCase *input);
extern Outcome measure(const PackUnit *units, int nunits, Packing packing);
extern Outcome pack_case(const PackingCase *input, Packer packer, bool split);

#endif
