/*
 * jsonb_build.c
 *	  Makes jsonb of JSON.
 *
 * The result and the errors are those of jsonb's input function, which spends
 * much of its time in finding tokens and copying strings.  json_split has found
 * them already, and a string without escapes needs no copy.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "decode/json.h"
#include "decode/jsonb_build.h"
#include "util/words.h"

static inline JsonbValue
string_of(Text text)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {text.length, unconstify(char *, text.data)}};
}

static inline JsonbValue
scalar_of(const Value *value)
{
	switch (value->kind)
	{
		case VALUE_TEXT:
			return string_of(value->encoded ? value_as_text(value) : value->text);
		case VALUE_DECIMAL:
			return (JsonbValue){.type = jbvNumeric,
								.val.numeric = DatumGetNumeric(
									call_plain_input(numeric_in, text_cstring(value->text)))};
		case VALUE_BOOLEAN:
			return (JsonbValue){.type = jbvBool, .val.boolean = value->integer != 0};
		case VALUE_NULL:
			return (JsonbValue){.type = jbvNull};
		default:
			/* NaN or Infinity, which this refuses. */
			call_plain_input(jsonb_in, text_cstring(value->text));
			elog(ERROR, "jsonb took a float that is not finite");
	}
}

/* The limit on JSON's depth bounds the recursion. */
static JsonbValue *
push_container(JsonbParseState **state, ValueKind kind, Members *members)
{
	bool is_object = kind == VALUE_RECORD;

	pushJsonbValue(state, is_object ? WJB_BEGIN_OBJECT : WJB_BEGIN_ARRAY, NULL);
	for (int i = 0; i < members->count; i++)
	{
		const Value *value = &members->items[i].value;
		JsonbValue scalar = string_of(members->items[i].name);

		CHECK_FOR_INTERRUPTS();
		if (is_object)
			pushJsonbValue(state, WJB_KEY, &scalar);
		if (value->kind == VALUE_RECORD || value->kind == VALUE_LIST)
		{
			Members inner = {0};

			value_open(value, &inner);
			push_container(state, value->kind, &inner);
			continue;
		}
		scalar = scalar_of(value);
		pushJsonbValue(state, is_object ? WJB_VALUE : WJB_ELEM, &scalar);
	}
	pfree(members->items);
	return pushJsonbValue(state, is_object ? WJB_END_OBJECT : WJB_END_ARRAY, NULL);
}

/* Raises an error if the text is not JSON, or is nested too deeply. */
Datum
jsonb_from_json(Text json)
{
	Members members = {0};
	Value root = json_parse(json, &members);
	JsonbParseState *state = NULL;
	JsonbValue scalar;

	if (root.kind == VALUE_RECORD || root.kind == VALUE_LIST)
		return JsonbPGetDatum(JsonbValueToJsonb(push_container(&state, root.kind, &members)));
	scalar = scalar_of(&root);
	return JsonbPGetDatum(JsonbValueToJsonb(&scalar));
}
