/*
 * time_spelling.c
 *	  Rewrites times that PostgreSQL would refuse or misread.
 *
 * These are the forms that Java, JavaScript, Go and mail headers write.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "common/time_spelling.h"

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
	return (size_t) (end - start) == strlen(word) && pg_strncasecmp(start, word, end - start) == 0;
}

/* To PostgreSQL, as to POSIX, GMT+1 is an hour west and GMT+0100 a hundred hours. */
static void
drop_word_before_offset(const char *original, const char *time, char *sign)
{
	char *word = sign;

	while (word > time && strchr(LETTERS, word[-1]) != NULL)
		word--;
	if (word == sign || word == time || strchr(" " DIGITS, word[-1]) == NULL ||
		is_word(word, sign, "AM") || is_word(word, sign, "PM"))
		return;
	if (!is_word(word, sign, "GMT") && !is_word(word, sign, "UTC") && !is_word(word, sign, "UT"))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("the zone of \"%s\" could be east or west of Greenwich", original),
				errhint("Give the offset alone, as in +01:00, or after GMT or UTC."));
	memset(word, ' ', sign - word);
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

/* A copy for PostgreSQL's input functions.  Raises an error if the zone is in doubt. */
char *
respelled_time(const char *time)
{
	char *copy = pstrdup(time);

	if (GetDatabaseEncoding() == PG_UTF8)
	{
		blank_out(copy, "\xc2\xa0");	 /* no-break space */
		blank_out(copy, "\xe2\x80\xaf"); /* and its narrow form */
	}
	if (strchr(copy, ':') != NULL)
		mend_clock(strchr(copy, ':'));

	for (char *sign = strpbrk(copy, "+-"); sign != NULL; sign = strpbrk(sign + 1, "+-"))
	{
		char *rest = sign + 1 + strspn(sign + 1, DIGITS ":");

		if (rest == sign + 1 || (*rest != '\0' && *rest != ' '))
			continue;
		drop_word_before_offset(time, copy, sign);
		if (sign > copy && sign[-1] == ' ')
			drop_name_after_offset(rest);
	}
	return copy;
}
