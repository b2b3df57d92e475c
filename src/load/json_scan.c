/*
 * json_scan.c
 *	  Finds the members of a JSON object or array, without copying them.
 *
 * PostgreSQL's parser does the work.  It is told not to unescape strings, which
 * keeps it from allocating anything, and its position gives each member's place.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "common/message.h"
#include "load/json_scan.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct Scanner
{
	JsonLexContext *lex;
	JsonMembers *members;
	const char *rest; /* where the member before this one ended */
} Scanner;

static Text
decoded(const char *data, int length)
{
	const char *converted = pg_any_to_server(data, length, PG_UTF8);

	return (Text){converted, converted == data ? length : (int) strlen(converted)};
}

/* A key or value as text, or an error if it is not UTF-8 or holds a NUL. */
Text
text_from_utf8(const bytea *bytes)
{
	return decoded(VARDATA(bytes), part_length(bytes));
}

/* The same without a byte-order mark.  A NUL follows the result. */
Text
json_document(const bytea *bytes)
{
	const int mark = sizeof(BYTE_ORDER_MARK) - 1;
	int length = part_length(bytes);
	int skip = length >= mark && memcmp(VARDATA(bytes), BYTE_ORDER_MARK, mark) == 0 ? mark : 0;

	return decoded(VARDATA(bytes) + skip, length - skip);
}

static Text
unescaped(Text quoted)
{
	JsonLexContext *lex;
	JsonParseErrorType error;

	if (memchr(quoted.data, '\\', quoted.length) == NULL)
		return (Text){quoted.data + 1, quoted.length - 2};

	lex = new_json_lexer(quoted.data, quoted.length, true);
	error = json_lex(lex);
	if (error != JSON_SUCCESS)
		raise_json_error(error, lex);
	return (Text){lex->strval->data, lex->strval->len};
}

/* What a string says, or any other value as it is written. */
Text
json_contents(JsonSpan value)
{
	return value.type == JSON_TOKEN_STRING ? unescaped(value.text) : value.text;
}

static JsonActionResult
container_start(void *state)
{
	if (((Scanner *) state)->lex->lex_level >= MAX_JSON_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("JSON is nested more than %d levels deep", MAX_JSON_DEPTH));
	return JSON_ACTION_DONE;
}

/* The parser stands at the first token of the value. */
static inline JsonMember *
begin_member(Scanner *scan)
{
	JsonMembers *members = scan->members;
	JsonMember *member;

	if (members->count == members->capacity)
	{
		members->capacity = Max(16, members->capacity * 2);
		members->items = members->items == NULL
							 ? palloc(members->capacity * sizeof(JsonMember))
							 : repalloc(members->items, members->capacity * sizeof(JsonMember));
	}
	member = &members->items[members->count++];
	member->value.type = scan->lex->token_type;
	member->value.text.data = scan->lex->token_start;
	return member;
}

static JsonActionResult
element_start(void *state, bool isnull)
{
	if (((Scanner *) state)->lex->lex_level == 1)
		begin_member(state)->name = (Text){"", 0};
	return JSON_ACTION_DONE;
}

/* Between the member before and this value, the only quotes outside the name are its own. */
static JsonActionResult
field_start(void *state, char *name, bool isnull)
{
	Scanner *scan = state;

	if (scan->lex->lex_level == 1)
	{
		const char *first = scan->rest;
		const char *last = scan->lex->prev_token_terminator - 1;

		while (*first != '"')
			first++;
		while (*last != '"')
			last--;
		begin_member(scan)->name = unescaped((Text){first, (int) (last - first) + 1});
	}
	return JSON_ACTION_DONE;
}

static JsonActionResult
element_end(void *state, bool isnull)
{
	Scanner *scan = state;

	if (scan->lex->lex_level == 1)
	{
		Text *text = &scan->members->items[scan->members->count - 1].value.text;

		scan->rest = scan->lex->prev_token_terminator;
		text->length = (int) (scan->rest - text->data);
	}
	return JSON_ACTION_DONE;
}

static JsonActionResult
field_end(void *state, char *name, bool isnull)
{
	return element_end(state, isnull);
}

static JsonTokenType
first_token(char c)
{
	switch (c)
	{
		case '{':
			return JSON_TOKEN_OBJECT_START;
		case '[':
			return JSON_TOKEN_ARRAY_START;
		case '"':
			return JSON_TOKEN_STRING;
		case 't':
			return JSON_TOKEN_TRUE;
		case 'f':
			return JSON_TOKEN_FALSE;
		case 'n':
			return JSON_TOKEN_NULL;
		default:
			return JSON_TOKEN_NUMBER;
	}
}

/* Checks that the text is JSON, and returns it as a value.  A scalar has no members. */
JsonSpan
json_scan(Text json, JsonMembers *members)
{
	Scanner scan = {new_json_lexer(json.data, json.length, false), members, json.data};
	JsonSemAction actions = {.semstate = &scan,
							 .object_start = container_start,
							 .array_start = container_start,
							 .object_field_start = field_start,
							 .object_field_end = field_end,
							 .array_element_start = element_start,
							 .array_element_end = element_end};

	members->count = 0;
	pg_parse_json_or_ereport(scan.lex, &actions);

	while (scanner_isspace(json.data[0]))
		json = (Text){json.data + 1, json.length - 1};
	while (scanner_isspace(json.data[json.length - 1]))
		json.length--;
	return (JsonSpan){first_token(json.data[0]), json};
}

/* Holds text that is not otherwise scanned to the same limit.  Most has too few brackets. */
void
json_check_depth(Text json)
{
	JsonMembers members = {0};
	int brackets = 0;

	if (json.length <= 2 * MAX_JSON_DEPTH)
		return;
	for (int i = 0; i < json.length; i++)
		brackets += json.data[i] == '{' || json.data[i] == '[';
	if (brackets > MAX_JSON_DEPTH)
		json_scan(json, &members);
}
