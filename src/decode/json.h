/*
 * json.h
 *	  Reads a message's bytes as text and as JSON, and raises what is wrong with them.
 */
#ifndef KS_DECODE_JSON_H
#define KS_DECODE_JSON_H

#include "decode/json_split.h"
#include "util/compat.h"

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
