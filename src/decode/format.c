/*
 * format.c
 *	  What can be done with the values of any format.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "decode/format.h"

/* Bytes in the database's encoding, or an error if they are not UTF-8 or hold a NUL. */
Text
text_from_utf8(Text bytes)
{
	const char *converted = pg_any_to_server(bytes.data, bytes.length, PG_UTF8);

	return converted == bytes.data ? bytes : text_of(converted);
}

/* A scalar as an input function reads it, whatever the settings; a container as JSON. */
Text
value_as_text(const Value *value)
{
	const int utc = 0;
	Text text;

	switch (value->kind)
	{
		case VALUE_BOOLEAN:
			return text_of(value->integer ? "true" : "false");
		case VALUE_INTEGER:
			return text_of(psprintf(INT64_FORMAT, (int64) value->integer));
		case VALUE_FLOAT:
			return text_of(float8out_internal(value->real));
		case VALUE_DATE:
			return text_of(JsonEncodeDateTime(
				NULL, DateADTGetDatum(value->integer + UNIX_TIME_ZERO / USECS_PER_DAY), DATEOID,
				NULL));
		case VALUE_INSTANT:
			return text_of(JsonEncodeDateTime(NULL, TimestampTzGetDatum(value->integer),
											  TIMESTAMPTZOID, &utc));
		case VALUE_LIST:
		case VALUE_RECORD:
		case VALUE_MAP:
			return value->format->json(value);
		default:
			text = value->encoded ? value->format->text(value) : value->text;
			return value->kind == VALUE_BYTES ? text_from_utf8(text) : text;
	}
}

/* Of a value that is neither absent nor null. */
Text
value_as_json(const Value *value)
{
	StringInfoData json;

	if (value->format != NULL)
		return value->format->json(value);
	if (value->kind == VALUE_BOOLEAN || value->kind == VALUE_INTEGER ||
		value->kind == VALUE_FLOAT || value->kind == VALUE_DECIMAL)
		return value_as_text(value);
	initStringInfo(&json);
	escape_json(&json, text_cstring(value_as_text(value)));
	return (Text){json.data, json.len};
}

/* Makes room.  The array stays in the memory context where it was first made. */
void
members_reserve(Members *members, int count)
{
	if (count <= members->capacity)
		return;
	members->items = members->items == NULL
						 ? palloc_extended(count * sizeof(Member), MCXT_ALLOC_HUGE)
						 : repalloc_huge(members->items, count * sizeof(Member));
	members->capacity = count;
}
