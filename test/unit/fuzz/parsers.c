/*
 * parsers.c
 *	  A libFuzzer target for the parsers of times and paths.
 *
 * Besides what the sanitizers catch, whatever is accepted must survive being
 * written out again.
 */
#include "../support/testing.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/isotime.h"
#include "core/path.h"

#define MICROSECONDS 1000000

extern int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* In the text's own zone, the C library must give the text's date and time of day. */
static void
check_time(const char *text, size_t length)
{
	const char *zone;
	int64_t microseconds;
	time_t seconds;
	char spelling[32];

	if (!iso_time_parse(text, length, &microseconds))
		return;
	seconds = microseconds / MICROSECONDS - (microseconds % MICROSECONDS < 0);
	zone = text + length - strlen("+01:00");
	if (text[length - 1] != 'Z')
		seconds += (zone[0] == '-' ? -60 : 60) * ((zone[1] - '0') * 600 + (zone[2] - '0') * 60 +
												  (zone[4] - '0') * 10 + (zone[5] - '0'));
	strftime(spelling, sizeof(spelling), "%04Y-%m-%dT%H:%M:%S", gmtime(&seconds));
	spelling[strlen("2024-01-02")] = text[strlen("2024-01-02")];
	assert(memcmp(spelling, text, strlen(spelling)) == 0);
}

/* The one spelling of a path in which every character of a name is escaped. */
static char *
spell_path(const FieldPath *path, size_t length)
{
	char *spelling = host_alloc(length + 2, sizeof("['\\x']"));
	char *end = stpcpy(spelling, path->in_key ? "key" : "value");

	for (int i = 0; i < path->nsteps; i++)
	{
		if (path->steps[i].name == NULL)
		{
			end += sprintf(end, "[%d]", path->steps[i].index);
			continue;
		}
		end = stpcpy(end, "['");
		for (const char *c = path->steps[i].name; *c != '\0'; c++)
			end += sprintf(end, "\\%c", *c);
		end = stpcpy(end, "']");
	}
	return spelling;
}

static void
check_path(const char *bytes, size_t length)
{
	char *text = memcpy(host_alloc(length + 1, 1), bytes, length);
	FieldPath path;
	const char *fault = path_parse(text, &path);

	if (fault != NULL)
		return;
	text = spell_path(&path, length);
	fault = path_parse(text, &path);
	assert(fault == NULL && strcmp(spell_path(&path, length), text) == 0);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_time((const char *) data, size);
	check_path((const char *) data, size);
	host_reset();
	return 0;
}
