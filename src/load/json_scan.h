/*
 * json_scan.h
 *	  Finds the members of a JSON object or array, without copying them.
 */
#ifndef KS_LOAD_JSON_SCAN_H
#define KS_LOAD_JSON_SCAN_H

#include "common/compat.h"

#define MAX_JSON_DEPTH 256

/* Text in the database's encoding, not ended by a NUL. */
typedef struct Text
{
	const char *data;
	int length;
} Text;

/* A value that is known to be valid JSON.  A string has its quotes. */
typedef struct JsonSpan
{
	JsonTokenType type; /* of its first token */
	Text text;
} JsonSpan;

typedef struct JsonMember
{
	Text name; /* unescaped; empty in an array */
	JsonSpan value;
} JsonMember;

/* Start with all zero.  The array stays in the memory context where it was first made. */
typedef struct JsonMembers
{
	JsonMember *items;
	int count;
	int capacity;
} JsonMembers;

static inline char *
text_cstring(Text text)
{
	char *result = palloc(text.length + 1);

	memcpy(result, text.data, text.length);
	result[text.length] = '\0';
	return result;
}

static inline bool
text_equal(Text a, Text b)
{
	return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

extern Text text_from_utf8(const bytea *bytes);
extern Text json_document(const bytea *bytes);
extern JsonSpan json_scan(Text json, JsonMembers *members);
extern void json_check_depth(Text json);
extern Text json_contents(JsonSpan value);

#endif
