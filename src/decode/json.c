/*
 * json.c
 *	  Reads a message's bytes as text and as JSON, and raises what is wrong with them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "decode/json.h"
#include "util/message.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define FIRST_CAPACITY 16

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

	if (length > 0 && VARDATA(bytes)[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("not JSON: the first byte is zero, as in the formats of Schema Registry"),
				errhint("Load the bytes into a bytea column, or decode them in a handler."));
	return decoded(VARDATA(bytes) + skip, length - skip);
}

static Text
unescaped(Text quoted)
{
	JsonLexContext *lex = new_json_lexer(quoted.data, quoted.length, true);
	JsonParseErrorType error = json_lex(lex);

	if (error != JSON_SUCCESS)
		raise_json_error(error, lex);
	return (Text){lex->strval->data, lex->strval->len};
}

/* What a string says, or any other value as it is written. */
Text
json_contents(JsonSpan value)
{
	if (value.kind == SPAN_STRING)
		return (Text){value.text.data + 1, value.text.length - 2};
	return value.kind == SPAN_ESCAPED_STRING ? unescaped(value.text) : value.text;
}

static void
refuse(Text json, SplitResult result)
{
	JsonSemAction nothing = {0};

	if (result == SPLIT_TOO_DEEP)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("JSON is nested more than %d levels deep", MAX_JSON_DEPTH));
	pg_parse_json_or_ereport(new_json_lexer(json.data, json.length, false), &nothing);
	elog(ERROR, "valid JSON was taken for invalid");
}

/*
 * Checks that the text is JSON, and returns it as a value.  The members, which
 * start as all zero, get their names unescaped.  Their array stays in the
 * memory context where it was first made.
 */
JsonSpan
json_scan(Text json, JsonMembers *members)
{
	JsonSpan root;
	SplitResult result;

	if (members->items == NULL)
		*members = (JsonMembers){.items = palloc(FIRST_CAPACITY * sizeof(JsonMember)),
								 .capacity = FIRST_CAPACITY};
	while ((result = json_split(json, &root, members)) == SPLIT_OK &&
		   members->count > members->capacity)
	{
		members->items = repalloc(members->items, members->count * sizeof(JsonMember));
		members->capacity = members->count;
	}
	if (result != SPLIT_OK)
		refuse(json, result);

	for (int i = 0; members->escaped_names && i < members->count; i++)
	{
		Text *name = &members->items[i].name;

		*name = unescaped((Text){name->data - 1, name->length + 2});
	}
	return root;
}

/* Holds text that is not otherwise scanned to the same limit. */
void
json_check_depth(Text json)
{
	JsonMembers none = {0};
	JsonSpan root;

	if (json.length > 2 * MAX_JSON_DEPTH && json_split(json, &root, &none) == SPLIT_TOO_DEEP)
		refuse(json, SPLIT_TOO_DEEP);
}
