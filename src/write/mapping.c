/*
 * mapping.c
 *	  Makes a row of a target from a message.
 */
#include "postgres.h"

#include "util/jsonb.h"
#include "write/mapping.h"

/* A message's key or value, parsed when it is first needed. */
typedef struct Document
{
	const bytea *bytes;
	bool scanned;
	JsonSpan root;
	JsonMembers members;
	FieldMatcher *matcher;
} Document;

struct Mapping
{
	const Target *target;
	ExprContext *econtext;
	Document key;
	Document value;
	const Column *column; /* the one being filled, for errors */
};

static void
init_document(Document *document, const char *const *names, int count)
{
	document->matcher = fields_create(names, count);
	document->members.capacity = count + 1;
	document->members.items = palloc(document->members.capacity * sizeof(JsonMember));
}

Mapping *
mapping_create(const Target *target)
{
	Mapping *mapping = palloc0(sizeof(Mapping));
	const char **names = palloc0(target->ncolumns * sizeof(char *));

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (target->columns[i].source == FROM_FIELD)
			names[i] = target->columns[i].name;
	}
	mapping->target = target;
	mapping->econtext = CreateStandaloneExprContext();
	init_document(&mapping->key, names, target->ncolumns);
	init_document(&mapping->value, names, target->ncolumns);
	return mapping;
}

static Document *
scanned(Document *document)
{
	if (!document->scanned)
	{
		document->root = json_scan(json_document(document->bytes), &document->members);
		fields_match(document->matcher, &document->members);
		document->scanned = true;
	}
	return document;
}

/* Whether the first character, after any byte-order mark and spaces, is one of these. */
static bool
starts_with(const bytea *bytes, const char *characters)
{
	const char *first = VARDATA(bytes) + strspn(VARDATA(bytes), "\xef\xbb\xbf \t\r\n");

	return *first != '\0' && strchr(characters, *first) != NULL;
}

static const JsonSpan *
follow_step(SpanKind kind, const JsonMembers *members, const PathStep *step)
{
	Text name;

	if (step->name == NULL)
		return kind == SPAN_ARRAY && step->index < members->count
				   ? &members->items[step->index].value
				   : NULL;

	name = (Text){step->name, (int) strlen(step->name)};
	for (int i = members->count - 1; kind == SPAN_OBJECT && i >= 0; i--)
	{
		if (text_equal(members->items[i].name, name))
			return &members->items[i].value;
	}
	return NULL;
}

/* The path has at least one step. */
static const JsonSpan *
follow_path(Document *document, const FieldPath *path)
{
	const JsonSpan *value =
		follow_step(scanned(document)->root.kind, &document->members, path->steps);

	for (int i = 1; value != NULL && i < path->nsteps; i++)
	{
		JsonMembers members = {0};

		value = follow_step(json_scan(value->text, &members).kind, &members, &path->steps[i]);
	}
	return value;
}

/* A whole key or value that may be plain text, such as abc, or JSON, such as "abc". */
static NullableDatum
convert_whole(Converter *converter, Document *document)
{
	if (converter->type != BYTEAOID && starts_with(document->bytes, "\"[{"))
		return convert_json(converter, scanned(document)->root);
	return convert_bytes(converter, unconstify(bytea *, document->bytes));
}

/* As header[], or as JSON: an array of {"name", "value"}, with the values as text. */
static NullableDatum
convert_headers(Converter *converter, const Message *message)
{
	List *headers = NIL;
	char *json;

	if (converter->kind == CONVERT_ARRAY && converter->parts[0]->type == message_header_type())
		return convert_ready(converter, message_headers(message), false);

	for (int i = 0; i < message->nheaders; i++)
	{
		const MessageHeader *header = &message->headers[i];
		List *fields = add_member(NIL, "name", string_value(message_header_name(header)));
		JsonbValue value = {.type = jbvNull};

		if (header->value != NULL)
			value = string_value(text_cstring(text_from_utf8(header->value)));
		headers = add_member(headers, NULL,
							 nested_value(container_of(add_member(fields, "value", value), true)));
	}
	json = JsonbToCString(NULL, &container_of(headers, false)->root, 0);
	return convert_json(converter, (JsonSpan){SPAN_ARRAY, {json, (int) strlen(json)}});
}

static NullableDatum
convert_part(const Column *column, const Message *message)
{
	Converter *converter = column->converter;

	switch (column->source)
	{
		case FROM_TOPIC:
			return convert_text(converter, (Text){message->topic, (int) strlen(message->topic)});
		case FROM_PARTITION:
			return convert_integer(converter, message->partition);
		case FROM_OFFSET:
			return convert_integer(converter, message->offset);
		case FROM_TIMESTAMP:
			return message->has_timestamp ? convert_time(converter, message->timestamp)
										  : convert_ready(converter, (Datum) 0, true);
		case FROM_KEY:
			return convert_bytes(converter, message->key);
		case FROM_VALUE:
			return convert_bytes(converter, message->value);
		default:
			return convert_headers(converter, message);
	}
}

/* Finds a column in the key or the value, by its name or its path. */
static bool
find_in_message(Mapping *mapping, int index, NullableDatum *result)
{
	const Column *column = &mapping->target->columns[index];
	Document *document = column->path.from_key ? &mapping->key : &mapping->value;
	const JsonSpan *value;

	if (document->bytes == NULL)
		return false;
	if (column->source == FROM_PATH && column->path.nsteps == 0)
	{
		*result = convert_whole(column->converter, document);
		return true;
	}

	value = column->source == FROM_PATH ? follow_path(document, &column->path)
										: fields_get(scanned(document)->matcher, index);
	if (value != NULL)
		*result = convert_json(column->converter, *value);
	return value != NULL;
}

/*
 * What the value does not say of the primary key, as in a tombstone, the key
 * must: as a field of an object or, for a key of one column, as a whole.
 */
static NullableDatum
find_in_key(Mapping *mapping, int index)
{
	const Column *column = &mapping->target->columns[index];
	Document *key = &mapping->key;

	if (key->bytes != NULL && !column->path.from_key)
	{
		const JsonSpan *value = NULL;

		if (starts_with(key->bytes, "{"))
			value = column->source == FROM_FIELD ? fields_get(scanned(key)->matcher, index)
					: column->path.nsteps > 0	 ? follow_path(key, &column->path)
												 : NULL;
		else if (mapping->target->key_columns == 1)
			return convert_whole(column->converter, key);
		if (value != NULL)
			return convert_json(column->converter, *value);
	}
	ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
			errmsg("neither the value nor the key gives this column of the primary key"),
			errhint("Say where it is with the option \"columns\"."));
}

static NullableDatum
column_default(Mapping *mapping, const Column *column)
{
	NullableDatum result = {.isnull = true};

	if (column->default_value != NULL)
		result.value = ExecEvalExpr(column->default_value, mapping->econtext, &result.isnull);
	else if (column->source > FROM_DEFAULT && !column->forbidden)
		result = convert_ready(column->converter, (Datum) 0, true);
	return result;
}

static void
refuse_unmatched(const Target *target, const bytea *value)
{
	const char *cause = starts_with(value, "{")	  ? ""
						: starts_with(value, "[") ? ": it is an array"
						: starts_with(value, "\"")
							? ": it is a string, perhaps of JSON encoded twice"
							: ": it is not an object";

	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("no field of the message matches a column of %s%s", target->name, cause),
			errhint("Name columns after fields, give paths in the option \"columns\", or add a "
					"column kafka_value."));
}

/* Raises an error if the message is bad.  Of a tombstone in upsert mode, only the key is filled. */
void
mapping_fill(Mapping *mapping, const Message *message, Datum *values, bool *nulls)
{
	const Target *target = mapping->target;
	bool only_key = target->upsert && message->value == NULL;
	bool matched = target->keeps_value || !target->wants_fields || message->value == NULL;

	mapping->key.bytes = message->key;
	mapping->value.bytes = message->value;
	mapping->key.scanned = mapping->value.scanned = false;
	if (message->value != NULL && !target->needs_json && !starts_with(message->value, "{"))
		mapping->value.bytes = NULL;

	/* Broken JSON is the fault of no one column. */
	mapping->column = NULL;
	if (mapping->value.bytes != NULL && target->looks_inside)
		scanned(&mapping->value);

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		NullableDatum datum = {.isnull = true};
		bool given = true;

		mapping->column = column;
		if (only_key && !column->in_row_key)
			given = false;
		else if (column->source >= FROM_TOPIC)
			datum = convert_part(column, message);
		else if (column->source >= FROM_FIELD && find_in_message(mapping, i, &datum))
			matched |= !column->path.from_key;
		else if (column->in_row_key)
			datum = find_in_key(mapping, i);
		else
		{
			datum = column_default(mapping, column);
			given = false;
		}

		if (given && column->forbidden)
			aclcheck_error_col(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(target->rel),
							   column->name);
		if (datum.isnull && column->in_row_key)
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("this column of the primary key is null"));
		values[i] = datum.value;
		nulls[i] = datum.isnull;
	}

	mapping->column = NULL;
	if (!matched)
		refuse_unmatched(target, message->value);
}

/* The column that mapping_fill failed on, or NULL. */
const char *
mapping_failed_column(const Mapping *mapping)
{
	return mapping->column != NULL ? mapping->column->name : NULL;
}
