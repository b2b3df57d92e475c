/*
 * time.c
 *	  Reads dates and timestamps from messages, without guessing.
 *
 * PostgreSQL's input functions take too much: "now" would be the time of the
 * load, 01/02/2024 would depend on DateStyle, and a timestamp would drop its
 * zone in silence.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "decode/time.h"
#include "decode/time_iso.h"
#include "decode/time_spelling.h"
#include "util/attempt.h"
#include "util/words.h"

#define DIGITS "0123456789"

static Timestamp
time_from_number(const char *number, int64 time_unit)
{
	int64 count;
	int64 time;

	if (time_unit == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("the number %s is not a time unless its unit is known", number),
				errhint("Set the option epoch_unit to s, ms or us."));

	if (!parse_int64(number, &count))
	{
		Datum exact = DirectFunctionCall2(numeric_mul, call_plain_input(numeric_in, number),
										  NumericGetDatum(int64_to_numeric(time_unit)));

		count = DatumGetInt64(DirectFunctionCall1(numeric_int8, exact));
		time_unit = 1;
	}
	if (pg_mul_s64_overflow(count, time_unit, &time) ||
		pg_add_s64_overflow(time, UNIX_TIME_ZERO, &time) || !IS_VALID_TIMESTAMP(time))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("the number %s is out of range for a time", number),
				errhint("Check the option epoch_unit."));
	return time;
}

/* The time in UTC if the text has a zone, and as it is written if not. */
static Timestamp
read_as_utc(const char *time)
{
	pg_tz *zone = session_timezone;
	volatile Datum result;

	PG_TRY();
	{
		session_timezone = pg_tzset("GMT");
		result = call_plain_input(timestamptz_in, time);
	}
	PG_FINALLY();
	{
		session_timezone = zone;
	}
	PG_END_TRY();
	return DatumGetTimestamp(result);
}

/* The type is timestamptz, timestamp or date.  A date keeps the day that is written. */
Timestamp
time_from_text(Text text, bool is_number, Oid type, int64 time_unit)
{
	int64 unix_time;
	char *time;

	if (type != DATEOID && iso_time_parse(text.data, text.length, &unix_time))
		return unix_time + UNIX_TIME_ZERO;

	time = trimmed(text_cstring(text));
	if (*time == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("an empty string is not a time"),
				errhint("Only a JSON null gives null. Load other forms into a text column."));

	/* Digits in a string are a number too, except for eight, which are YYYYMMDD. */
	if (is_number || (time[strspn(time, DIGITS)] == '\0' && strlen(time) != strlen("YYYYMMDD")))
		return time_from_number(time, time_unit);

	if (!is_unambiguous_date(folded(time)))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("\"%s\" does not name one date beyond doubt", time),
				errhint("A date starts with its year, as in 2024-01-31, or spells out its month. "
						"Load other forms into a text column."));
	time = respelled_time(time);
	if (type == TIMESTAMPOID)
		return read_as_utc(time);
	return DatumGetTimestamp(
		call_plain_input(type == DATEOID ? timestamp_in : timestamptz_in, time));
}

/* A copy for PostgreSQL's input functions.  Raises an error if the zone is in doubt. */
char *
respelled_time(const char *time)
{
	char *copy = pstrdup(time);

	if (!time_respell(copy, GetDatabaseEncoding() == PG_UTF8))
		ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
				errmsg("the zone of \"%s\" could be east or west of Greenwich", time),
				errhint("Give the offset alone, as in +01:00, or after GMT or UTC."));
	return copy;
}

/*
 * A zone of the tz database, or an offset that counts east, as in +05:30 and
 * UTC-8.  NULL for anything else, such as the rules of POSIX, which count west.
 */
pg_tz *
time_zone_named(const char *name)
{
	const char *lower = folded(name);
	int minutes;
	pg_tz *zone;

	if (zone_offset_parse(lower, &minutes))
		return pg_tzset_offset(-(long) minutes * SECS_PER_MINUTE);
	if (strpbrk(lower, DIGITS) != NULL && strncmp(lower, "etc/gmt", strlen("etc/gmt")) != 0 &&
		!words_contain(list_make4("est5edt", "cst6cdt", "mst7mdt", "pst8pdt"), lower))
		return NULL;
	zone = pg_tzset(lower);
	return zone != NULL && pg_tz_acceptable(zone) ? zone : NULL;
}

static void
read_time(void *arg)
{
	Datum *value = arg;

	*value = call_plain_input(timestamptz_in, respelled_time(DatumGetCString(*value)));
}

/* Reads a finite time, "yesterday" too.  Returns why it cannot, or NULL. */
const char *
parse_time(const char *word, TimestampTz *time)
{
	Datum value = CStringGetDatum(word);
	ErrorData *error = attempt(read_time, &value);

	if (error != NULL)
		return error->message;
	*time = DatumGetTimestampTz(value);
	return TIMESTAMP_NOT_FINITE(*time) ? "the time is infinite" : NULL;
}
