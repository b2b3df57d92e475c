/*
 * json_split.h
 *	  Checks JSON and finds the members of its outermost value, in one pass.
 */
#ifndef KS_DECODE_JSON_SPLIT_H
#define KS_DECODE_JSON_SPLIT_H

#include <stdbool.h>

#define MAX_JSON_DEPTH 256

/* Text that is not ended by a NUL. */
typedef struct Text
{
	const char *data;
	int length;
} Text;

typedef enum SpanKind
{
	SPAN_NULL,
	SPAN_TRUE,
	SPAN_FALSE,
	SPAN_NUMBER,
	SPAN_STRING,
	SPAN_ESCAPED_STRING,
	SPAN_ARRAY,
	SPAN_OBJECT
} SpanKind;

/* A value that is known to be valid JSON.  A string has its quotes. */
typedef struct JsonSpan
{
	SpanKind kind;
	Text text;
} JsonSpan;

typedef struct JsonMember
{
	Text name; /* without its quotes; empty in an array */
	JsonSpan value;
} JsonMember;

typedef struct JsonMembers
{
	JsonMember *items;
	int count; /* may be above the capacity, beyond which none is stored */
	int capacity;
	bool escaped_names; /* some name has a backslash */
} JsonMembers;

typedef enum SplitResult
{
	SPLIT_OK,
	SPLIT_INVALID,
	SPLIT_TOO_DEEP
} SplitResult;

extern SplitResult json_split(Text json, JsonSpan *root, JsonMembers *members);

#endif
