/*
 * cases.c
 *	  Packing cases: those that Gobblin was run on, and new ones like them.
 */
#include "packing.h"
#include "testing.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define RECORDED_CASES 60

const char *const family_names[NFAMILIES] = {
	[FAMILY_UNIFORM] = "uniform",
	[FAMILY_ZIPF] = "zipf",
	[FAMILY_HOT_PARTITION] = "hot_partition",
	[FAMILY_TINY_TOPICS] = "tiny_topics",
	[FAMILY_FEW_PER_GROUP] = "few_per_group",
	[FAMILY_MOSTLY_EMPTY] = "mostly_empty",
};

static PackUnit
make_unit(int topic, double size)
{
	return (PackUnit){
		.high = (int64_t) size, .size = floor(size), .topic = topic, .splittable = true};
}

static Outcome
parse_outcome(json_t *object)
{
	Outcome outcome = {0};

	assert_int_equal(json_unpack(object, "{s:F, s:i}", "makespan", &outcome.heaviest,
								 "topic_group_pairs", &outcome.pairs),
					 0);
	return outcome;
}

static Family
family_named(const char *name)
{
	int family = 0;

	while (family < NFAMILIES - 1 && strcmp(name, family_names[family]) != 0)
		family++;
	assert_string_equal(name, family_names[family]);
	return (Family) family;
}

static PackingCase
parse_case(json_t *object)
{
	json_t *units = json_object_get(object, "units");
	PackingCase input = {.units = host_alloc(json_array_size(units), sizeof(PackUnit)),
						 .nunits = (int) json_array_size(units),
						 .single_level = parse_outcome(json_object_get(object, "single_level")),
						 .bi_level = parse_outcome(json_object_get(object, "bi_level"))};
	const char *family;
	const char *previous = "";
	int topic = -1;

	assert_int_equal(
		json_unpack(object, "{s:s, s:i}", "family", &family, "max_groups", &input.max_groups), 0);
	input.family = family_named(family);

	for (int i = 0; i < input.nunits; i++)
	{
		const char *name;
		double size;

		assert_int_equal(json_unpack(json_array_get(units, (size_t) i), "{s:s, s:F}", "topic",
									 &name, "size", &size),
						 0);
		assert_true(strcmp(name, previous) >= 0);
		topic += strcmp(name, previous) != 0;
		previous = name;
		input.units[i] = make_unit(topic, size);
	}
	return input;
}

CaseSet
recorded_cases(void)
{
	CaseSet set = {host_alloc(RECORDED_CASES, sizeof(PackingCase)), RECORDED_CASES};
	FILE *file = fopen(DATA_DIR "packing_cases.jsonl", "r");

	assert_non_null(file);
	for (int i = 0; i < set.count; i++)
	{
		json_t *object = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);

		assert_non_null(object);
		set.cases[i] = parse_case(object);
		json_decref(object);
	}
	fclose(file);
	return set;
}

static int
draw_partitions(Family family, int nunits)
{
	static const int usual[] = {1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64};
	int choices = lengthof(usual);

	if (family == FAMILY_FEW_PER_GROUP)
		return 1 + random_below(8);
	if (family == FAMILY_TINY_TOPICS && random_chance(0.97))
		return random_chance(0.7) ? 1 : 2 + random_below(2);
	while (choices > 3 && usual[choices - 1] > nunits / 4)
		choices--;
	return usual[random_below(choices)];
}

/* What the partitions of a topic have in common, in the families where they are alike. */
static double
draw_topic_scale(Family family, int nunits, int partitions)
{
	if (family == FAMILY_ZIPF)
		return 3e7 / pow(1 + random_below(4 + nunits / 18), 1.1);
	if (family == FAMILY_TINY_TOPICS)
		return partitions > 3 ? random_scale(2e5, 5e6) : random_scale(2e3, 2e5);
	return random_scale(2e4, 4e5);
}

static double
draw_size(Family family, double topic_scale)
{
	switch (family)
	{
		case FAMILY_UNIFORM:
			return random_real(1e3, 1e7);
		case FAMILY_FEW_PER_GROUP:
			return random_real(1e6, 2e7);
		case FAMILY_MOSTLY_EMPTY:
			return random_chance(0.8) ? 0 : random_scale(2e3, 2e7);
		case FAMILY_ZIPF:
		case FAMILY_HOT_PARTITION:
		case FAMILY_TINY_TOPICS:
			break;
	}
	return topic_scale * random_real(0.8, 1.2);
}

/* A case with sizes and shapes like the recorded ones of a family, and no answers. */
PackingCase
generate_case(Family family, int nunits)
{
	PackingCase input = {family, host_alloc((size_t) nunits, sizeof(PackUnit)), .nunits = nunits};
	double per_group = family == FAMILY_FEW_PER_GROUP ? random_real(2.1, 3.5) : random_scale(4, 40);
	int chosen = random_below(nunits);
	double mean;

	for (int i = 0, topic = 0; i < nunits; topic++)
	{
		int partitions = draw_partitions(family, nunits);
		double scale = draw_topic_scale(family, nunits, partitions);

		for (; partitions > 0 && i < nunits; partitions--)
			input.units[i++] = make_unit(topic, draw_size(family, scale));
	}

	if (family == FAMILY_MOSTLY_EMPTY)
		per_group *= 3;
	input.max_groups = (int) fmin(fmax(nunits / per_group, 2), 100);

	mean = total_size(input.units, nunits) / input.max_groups;
	if (family == FAMILY_HOT_PARTITION)
		input.units[chosen] = make_unit(input.units[chosen].topic, mean * random_real(0.5, 1.5));
	else if (mean == 0)
		input.units[chosen] = make_unit(input.units[chosen].topic, random_scale(2e3, 2e7));
	return input;
}

/* New cases of every family, with the answers of the model of Gobblin. */
CaseSet
generated_cases(int per_family)
{
	CaseSet set = {.count = NFAMILIES * per_family};

	set.cases = host_alloc((size_t) set.count, sizeof(PackingCase));
	for (int i = 0; i < set.count; i++)
	{
		Family family = (Family) (i / per_family);
		int nunits = (int) random_scale(8, family == FAMILY_FEW_PER_GROUP ? 300 : 1500);

		set.cases[i] = generate_case(family, nunits);
		set.cases[i].single_level = model_single_level(&set.cases[i]);
		set.cases[i].bi_level = model_bi_level(&set.cases[i]);
	}
	return set;
}
