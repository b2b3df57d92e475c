/*
 * format.h
 *	  What a format must do, and what can be done with the values of any.
 *
 * Errors that are raised here say what is wrong with a message.
 */
#ifndef KS_DECODE_FORMAT_H
#define KS_DECODE_FORMAT_H

#include "utils/date.h"

#include "decode/value.h"
#include "util/message.h"

#define UNIX_TIME_ZERO ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct Format
{
	/* What a key or value seems to hold: VALUE_BYTES if it may well be plain text.  Never fails. */
	ValueKind (*glance)(const bytea *bytes);

	/* Checks a whole key or value, and finds its members in the same pass. */
	Value (*decode)(const bytea *bytes, Members *members);

	/* The members of a container. */
	void (*open)(const Value *container, Members *members);

	/* The "text" of a scalar that is encoded. */
	Text (*text)(const Value *scalar);

	/* Any value as JSON. */
	Text (*json)(const Value *value);

	/* Optional.  As decode, but gives an absent value for bytes that are not in this format. */
	Value (*try_decode)(const bytea *bytes, Members *members);

	/* Optional.  The full name of a record's schema, as text; or an absent value. */
	Value (*schema_name)(const Value *record);

	/* A message is decoded as a list of lines, and each is loaded as if it were the value. */
	bool has_lines;
} Format;

extern DateADT value_as_date(const Value *date);
extern Text value_as_text(const Value *value);
extern Text value_as_json(const Value *value);
extern const char *value_kind_name(ValueKind kind);
extern void members_reserve(Members *members, int count);
extern Text text_from_utf8(Text bytes);

/* Finds the members of a container. */
static inline void
value_open(const Value *container, Members *members)
{
	members->layout = 0;
	container->format->open(container, members);
}

/* What a value of bytes holds. */
static inline Text
value_bytes(const Value *value)
{
	return value->encoded ? value->format->text(value) : value->text;
}

static inline Text
text_of_bytea(const bytea *bytes)
{
	return (Text){VARDATA(bytes), part_length(bytes)};
}

static inline char *
text_cstring(Text text)
{
	char *result = palloc(text.length + 1);

	memcpy(result, text.data, text.length);
	result[text.length] = '\0';
	return result;
}

#endif
