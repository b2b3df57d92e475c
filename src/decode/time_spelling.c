/*
 * time_spelling.c
 *	  Finds and mends the times that PostgreSQL would refuse or misread.
 *
 * The forms that are mended are those that Java, JavaScript, Go and mail headers write.
 */
#include "decode/time_spelling.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

static void
blank_out(char *time, const char *text)
{
	for (char *found = time; (found = strstr(found, text)) != NULL;)
		memset(found, ' ', strlen(text));
}

static bool
is_word(const char *start, const char *end, const char *word)
{
	return (size_t) (end - start) == strlen(word) && strncasecmp(start, word, end - start) == 0;
}

/* To PostgreSQL, as to POSIX, GMT+1 is an hour west and GMT+0100 a hundred hours. */
static bool
drop_word_before_offset(const char *time, char *sign)
{
	char *word = sign;

	while (word > time && strchr(LETTERS, word[-1]) != NULL)
		word--;
	if (word == sign || word == time || strchr(" " DIGITS, word[-1]) == NULL ||
		is_word(word, sign, "AM") || is_word(word, sign, "PM"))
		return true;
	if (!is_word(word, sign, "GMT") && !is_word(word, sign, "UTC") && !is_word(word, sign, "UT"))
		return false;
	memset(word, ' ', sign - word);
	return true;
}

/* An offset says all, so a name after it goes: +0100 (Central European Time), +0100 CET. */
static void
drop_name_after_offset(char *rest)
{
	const char *name = rest + strspn(rest, " ");
	size_t length = strspn(name, CAPITALS);

	if (*name == '(' || (length >= 3 && name[length] == '\0' && strcmp(name, "DST") != 0))
		*rest = '\0';
}

/* A decimal comma, and [Zone] after an offset. */
static void
mend_clock(char *clock)
{
	char *bracket = strchr(clock, '[');

	if (clock[strspn(clock, DIGITS ":")] == ',')
		clock[strspn(clock, DIGITS ":")] = '.';
	if (bracket != NULL && strpbrk(clock, "Z+-") != NULL && strpbrk(clock, "Z+-") < bracket)
		*bracket = '\0';
}

/* Rewrites a time in place for PostgreSQL's input functions.  False if its zone is in doubt. */
bool
time_respell(char *time, bool is_utf8)
{
	if (is_utf8)
	{
		blank_out(time, "\xc2\xa0");	 /* no-break space */
		blank_out(time, "\xe2\x80\xaf"); /* and its narrow form */
	}
	if (strchr(time, ':') != NULL)
		mend_clock(strchr(time, ':'));

	for (char *sign = strpbrk(time, "+-"); sign != NULL; sign = strpbrk(sign + 1, "+-"))
	{
		char *rest = sign + 1 + strspn(sign + 1, DIGITS ":");

		if (rest == sign + 1 || (*rest != '\0' && *rest != ' '))
			continue;
		if (!drop_word_before_offset(time, sign))
			return false;
		if (sign > time && sign[-1] == ' ')
			drop_name_after_offset(rest);
	}
	return true;
}

/* The year must come first, or be written in full beside the name of a month. */
bool
is_unambiguous_date(const char *lower)
{
	static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun",
										 "jul", "aug", "sep", "oct", "nov", "dec"};
	bool has_year = false;

	if (strspn(lower, DIGITS) >= 4 || strcmp(lower + (*lower == '-'), "infinity") == 0)
		return true;
	for (const char *c = lower + 1; c[-1] != '\0'; c++)
		has_year |= strchr(" ,/-", c[-1]) != NULL && strspn(c, DIGITS) == 4;
	for (size_t i = 0; has_year && i < sizeof(months) / sizeof(*months); i++)
	{
		if (strstr(lower, months[i]) != NULL)
			return true;
	}
	return false;
}

/*
 * Whether the text is a time of day and no more, apart from a zone if one is
 * allowed.  The input functions would drop a date or a zone in silence.
 */
bool
is_time_of_day(const char *lower, bool allow_zone)
{
	const char *clock = lower + (*lower == 't');
	const char *rest = clock + strspn(clock, DIGITS ":.");

	if (rest == clock)
		return false;

	/* What looks like a zone after a bare number is the rest of a date. */
	if (allow_zone && (*rest == '+' || memchr(clock, ':', rest - clock) != NULL))
		return true;
	rest += strspn(rest, " ");
	return *rest == '\0' || strcmp(rest, "z") == 0 || strcmp(rest, "am") == 0 ||
		   strcmp(rest, "pm") == 0;
}

/* Reads z, +1, -0800 or +05:30, perhaps after utc or gmt, as minutes east of Greenwich. */
bool
zone_offset_parse(const char *lower, int *minutes)
{
	const char *sign =
		lower + (strncmp(lower, "utc", 3) == 0 || strncmp(lower, "gmt", 3) == 0 ? 3 : 0);
	size_t digits;
	char *rest;
	long hhmm;

	*minutes = 0;
	if (*sign != '+' && *sign != '-')
		return strcmp(lower, "z") == 0;
	digits = strspn(sign + 1, DIGITS);
	if (digits == 0 || digits > 4)
		return false;
	hhmm = strtol(sign + 1, &rest, 10) * (digits <= 2 ? 100 : 1);
	if (digits <= 2 && *rest == ':' && strspn(rest + 1, DIGITS) == 2)
		hhmm += strtol(rest + 1, &rest, 10);
	*minutes = (int) (hhmm / 100 * 60 + hhmm % 100) * (*sign == '-' ? -1 : 1);
	return *rest == '\0' && hhmm / 100 <= 15 && hhmm % 100 <= 59;
}
