/*
 * meaning.c
 *	  What a number or a string stands for: the "as" of the option "columns".
 */
#include "postgres.h"

#include "decode/meaning.h"
#include "util/words.h"

/* As for the type numeric. */
#define MAX_SCALE 1000

static const struct
{
	const char *name;
	Meaning meaning;
} meanings[] = {
	{"epoch_days", {MEANS_EPOCH, TIME_UNIT_DAYS}},
	{"epoch_s", {MEANS_EPOCH, TIME_UNIT_SECONDS}},
	{"epoch_ms", {MEANS_EPOCH, TIME_UNIT_MILLISECONDS}},
	{"epoch_us", {MEANS_EPOCH, TIME_UNIT_MICROSECONDS}},
	{"epoch_ns", {MEANS_EPOCH, TIME_UNIT_NANOSECONDS}},
	{"base64", {MEANS_BASE64}},
	{"hex", {MEANS_HEX}},
	{"json", {MEANS_JSON}},
};

/* Reads an "as" in any letter case.  Returns false if it is none. */
bool
meaning_parse(const char *word, Meaning *meaning)
{
	char *lower = folded(word);
	char *open = strchr(lower, '(');
	int64 scale;

	for (size_t i = 0; i < lengthof(meanings); i++)
	{
		*meaning = meanings[i].meaning;
		if (strcmp(lower, meanings[i].name) == 0)
			return true;
	}
	if (open == NULL || lower[strlen(lower) - 1] != ')')
		return false;
	lower[strlen(lower) - 1] = *open = '\0';
	if (strcmp(trimmed(lower), "decimal") != 0 || !parse_int64(trimmed(open + 1), &scale) ||
		scale < -MAX_SCALE || scale > MAX_SCALE)
		return false;
	*meaning = (Meaning){MEANS_DECIMAL, .scale = (int) scale};
	return true;
}

/* The one spelling of a meaning other than MEANS_ITSELF. */
char *
meaning_name(Meaning meaning)
{
	for (size_t i = 0; i < lengthof(meanings); i++)
	{
		if (meanings[i].meaning.kind == meaning.kind && meanings[i].meaning.unit == meaning.unit)
			return pstrdup(meanings[i].name);
	}
	return psprintf("decimal(%d)", meaning.scale);
}

/* All that "as" takes, for errors. */
List *
meaning_names(void)
{
	List *names = NIL;

	for (size_t i = 0; i < lengthof(meanings); i++)
		names = lappend(names, pstrdup(meanings[i].name));
	return lappend(names, pstrdup("decimal(SCALE)"));
}
