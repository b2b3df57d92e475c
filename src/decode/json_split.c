/*
 * json_split.c
 *	  Checks JSON and finds the members of its outermost value, in one pass.
 *
 * With PostgreSQL's parser, this step took a quarter of a typed load.  That
 * parser still unescapes strings, and says what is wrong with a text that is
 * refused here.  The encoding is the caller's to check.
 *
 * Each function returns the end of what it read, or NULL if that is not valid.
 */
#include "decode/json_split.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

/* Left to itself the compiler makes calls of these, which cost more than short values do. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

typedef struct Splitter
{
	const char *end;
	JsonMembers *members;
	bool too_deep;
} Splitter;

static const char *skip_container(Splitter *splitter, const char *at, int depth);

/* A NUL is valid nowhere, so it can stand for the end. */
static inline char
peek(const char *at, const char *end)
{
	return (char) (at < end ? *at : '\0');
}

static inline const char *
skip_space(const char *at, const char *end)
{
	while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
		at++;
	return at;
}

/* Steps to the next quote, backslash or control character, eight bytes at a time if it can. */
static inline const char *
skip_plain(const char *at, const char *end)
{
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	for (; end - at >= 8; at += 8)
	{
		uint64_t word;
		uint64_t found;

		/* Subtracting sets the top bit of the first byte that is too small for it. */
		memcpy(&word, at, sizeof(word));
		found = ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) | (word - EACH_BYTE(' '));
		found &= ~word & EACH_BYTE(0x80);
		if (found != 0)
			return at + __builtin_ctzll(found) / 8;
	}
#endif
	while (at < end && *at != '"' && *at != '\\' && (unsigned char) *at >= ' ')
		at++;
	return at;
}

/* Starts after the backslash. */
static const char *
skip_escape(const char *at, const char *end)
{
	if (peek(at, end) != 'u')
		return peek(at, end) != '\0' && strchr("\"\\/bfnrt", *at) != NULL ? at + 1 : NULL;
	for (int i = 0; i < 4; i++)
	{
		if (!isxdigit((unsigned char) peek(++at, end)))
			return NULL;
	}
	return at + 1;
}

static ALWAYS_INLINE const char *
skip_string(const char *at, const char *end, SpanKind *kind)
{
	*kind = SPAN_STRING;
	for (at++; at != NULL; at = skip_escape(at + 1, end))
	{
		at = skip_plain(at, end);
		if (peek(at, end) != '\\')
			return peek(at, end) == '"' ? at + 1 : NULL;
		*kind = SPAN_ESCAPED_STRING;
	}
	return NULL;
}

static inline const char *
skip_digits(const char *at, const char *end)
{
	const char *start = at;

	while (at < end && *at >= '0' && *at <= '9')
		at++;
	return at > start ? at : NULL;
}

static inline const char *
skip_number(const char *at, const char *end)
{
	at += peek(at, end) == '-';
	at = peek(at, end) == '0' ? at + 1 : skip_digits(at, end);
	if (at != NULL && peek(at, end) == '.')
		at = skip_digits(at + 1, end);
	if (at == NULL || (peek(at, end) != 'e' && peek(at, end) != 'E'))
		return at;
	at++;
	return skip_digits(at + (peek(at, end) == '+' || peek(at, end) == '-'), end);
}

static inline const char *
skip_word(const char *at, const char *end, const char *word)
{
	size_t length = strlen(word);

	return (size_t) (end - at) >= length && memcmp(at, word, length) == 0 ? at + length : NULL;
}

static ALWAYS_INLINE const char *
skip_value(Splitter *splitter, const char *at, int depth, SpanKind *kind)
{
	const char *end = splitter->end;

	switch (peek(at, end))
	{
		case '"':
			return skip_string(at, end, kind);
		case '{':
		case '[':
			*kind = *at == '{' ? SPAN_OBJECT : SPAN_ARRAY;
			return skip_container(splitter, at, depth + 1);
		case 't':
			*kind = SPAN_TRUE;
			return skip_word(at, end, "true");
		case 'f':
			*kind = SPAN_FALSE;
			return skip_word(at, end, "false");
		case 'n':
			*kind = SPAN_NULL;
			return skip_word(at, end, "null");
		default:
			*kind = SPAN_NUMBER;
			return skip_number(at, end);
	}
}

/* Reads a name and its colon, up to the value. */
static inline const char *
skip_name(Splitter *splitter, const char *at, int depth, Text *name)
{
	const char *end = splitter->end;
	SpanKind kind = SPAN_STRING;
	const char *after = peek(at, end) == '"' ? skip_string(at, end, &kind) : NULL;

	if (after == NULL)
		return NULL;
	*name = (Text){at + 1, (int) (after - at) - 2};
	if (kind == SPAN_ESCAPED_STRING && depth == 1)
		splitter->members->escaped_names = true;
	at = skip_space(after, end);
	return peek(at, end) == ':' ? skip_space(at + 1, end) : NULL;
}

static const char *
skip_container(Splitter *splitter, const char *at, int depth)
{
	const char *end = splitter->end;
	JsonMembers *members = splitter->members;
	char closer = *at == '{' ? '}' : ']';

	splitter->too_deep = depth > MAX_JSON_DEPTH;
	if (splitter->too_deep)
		return NULL;
	at = skip_space(at + 1, end);
	if (peek(at, end) == closer)
		return at + 1;

	for (;; at = skip_space(at + 1, end))
	{
		Text name = {"", 0};
		const char *value = closer == '}' ? skip_name(splitter, at, depth, &name) : at;
		SpanKind kind = SPAN_NULL;

		at = value != NULL ? skip_value(splitter, value, depth, &kind) : NULL;
		if (at == NULL)
			return NULL;
		if (depth == 1 && members->count++ < members->capacity)
			members->items[members->count - 1] =
				(JsonMember){name, {kind, {value, (int) (at - value)}}};

		at = skip_space(at, end);
		if (peek(at, end) != ',')
			return peek(at, end) == closer ? at + 1 : NULL;
	}
}

/* A scalar has no members. */
SplitResult
json_split(Text json, JsonSpan *root, JsonMembers *members)
{
	Splitter splitter = {json.data + json.length, members, false};
	const char *start = skip_space(json.data, splitter.end);
	const char *after;

	members->count = 0;
	members->escaped_names = false;
	after = skip_value(&splitter, start, 0, &root->kind);
	if (after == NULL || skip_space(after, splitter.end) != splitter.end)
		return splitter.too_deep ? SPLIT_TOO_DEEP : SPLIT_INVALID;
	root->text = (Text){start, (int) (after - start)};
	return SPLIT_OK;
}
