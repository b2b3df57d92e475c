/*
 * json.c
 *	  The format JSON.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "decode/json.h"
#include "decode/json_split.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define FIRST_CAPACITY 16

static Text
without_mark(const bytea *bytes)
{
	const int mark = sizeof(BYTE_ORDER_MARK) - 1;
	int length = part_length(bytes);
	int skip = length >= mark && memcmp(VARDATA(bytes), BYTE_ORDER_MARK, mark) == 0 ? mark : 0;

	return (Text){VARDATA(bytes) + skip, length - skip};
}

/* A key or value as text, without a byte-order mark.  A NUL follows the result. */
Text
json_document(const bytea *bytes)
{
	if (part_length(bytes) > 0 && VARDATA(bytes)[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				errmsg("not JSON: the first byte is zero, as in the formats of Schema Registry"),
				errhint("Load the bytes into a bytea column, or decode them in a handler."));
	return text_from_utf8(without_mark(bytes));
}

/* Takes what stands between the quotes of a string, which must be there. */
static Text
unescaped(Text string)
{
	JsonLexContext *lex = new_json_lexer(string.data - 1, string.length + 2, true);
	JsonParseErrorType error = json_lex(lex);

	if (error != JSON_SUCCESS)
		raise_json_error(error, lex);
	return (Text){lex->strval->data, lex->strval->len};
}

/* Has PostgreSQL's parser say what is wrong, once the floats that it would blame are hidden. */
static void
refuse(Text json, SplitResult result)
{
	static const char *const floats[] = {"NaN", "-Infinity", "Infinity"};
	JsonSemAction nothing = {0};
	char *copy;

	if (result == SPLIT_TOO_DEEP)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("JSON is nested more than %d levels deep", MAX_JSON_DEPTH));
	copy = text_cstring(json);
	for (size_t i = 0; i < lengthof(floats); i++)
	{
		size_t length = strlen(floats[i]);

		for (char *word = copy; (word = strstr(word, floats[i])) != NULL; word += length)
		{
			memset(word, ' ', length);
			word[0] = '[';
			word[length - 1] = ']';
		}
	}
	pg_parse_json_or_ereport(new_json_lexer((const char *) copy, json.length, false), &nothing);
	elog(ERROR, "valid JSON was taken for invalid");
}

/* Finds the root and its members, if the text is JSON. */
static inline SplitResult
split_whole(Text json, Value *root, Members *members)
{
	SplitResult result;

	if (members->capacity == 0)
		members_reserve(members, FIRST_CAPACITY);
	while ((result = json_split(json, &json_format, root, members)) <= SPLIT_ESCAPED_NAMES &&
		   members->count > members->capacity)
		members_reserve(members, members->count);
	for (int i = 0; result == SPLIT_ESCAPED_NAMES && i < members->count; i++)
	{
		Text *name = &members->items[i].name;

		if (memchr(name->data, '\\', name->length) != NULL)
			*name = unescaped(*name);
	}
	return result;
}

/* Checks that the text is JSON, and returns it as a value. */
Value
json_parse(Text json, Members *members)
{
	Value root;
	SplitResult result = split_whole(json, &root, members);

	if (result > SPLIT_ESCAPED_NAMES)
		refuse(json, result);
	return root;
}

/* Holds text that is not otherwise scanned to the same limit. */
void
json_check_depth(Text json)
{
	Members none = {0};
	Value root;

	if (json.length > 2 * MAX_JSON_DEPTH && json_split(json, NULL, &root, &none) == SPLIT_TOO_DEEP)
		refuse(json, SPLIT_TOO_DEEP);
}

/* Goes by the first character, after any byte-order mark and spaces. */
static ValueKind
json_glance(const bytea *bytes)
{
	char first = VARDATA(bytes)[strspn(VARDATA(bytes), BYTE_ORDER_MARK " \t\r\n")];

	return first == '{'	  ? VALUE_RECORD
		   : first == '[' ? VALUE_LIST
		   : first == '"' ? VALUE_TEXT
						  : VALUE_BYTES;
}

static Value
json_decode(const bytea *bytes, Members *members)
{
	return json_parse(json_document(bytes), members);
}

/* An object that is too deep is JSON all the same, and its fields must not be lost in silence. */
static Value
json_try_decode(const bytea *bytes, Members *members)
{
	Text json = without_mark(bytes);
	Value root;
	SplitResult result;

	if (!pg_verify_mbstr(PG_UTF8, json.data, json.length, true))
		return (Value){VALUE_ABSENT};
	if (GetDatabaseEncoding() != PG_UTF8)
		json = text_from_utf8(json);
	result = split_whole(json, &root, members);
	if (result == SPLIT_TOO_DEEP && root.kind == VALUE_RECORD)
		refuse(json, result);
	return result <= SPLIT_ESCAPED_NAMES ? root : (Value){VALUE_ABSENT};
}

static void
json_open(const Value *container, Members *members)
{
	json_parse(container->text, members);
}

static Text
json_text(const Value *string)
{
	return unescaped(string->text);
}

const Format json_format = {json_glance, json_decode,	  json_open,
							json_text,	 json_as_written, json_try_decode};
