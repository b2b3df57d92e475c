/*
 * mapping.c
 *	  Finds in a change what it gives for each column, and converts that.
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "decode/json.h"
#include "store/column_options.h"
#include "util/jsonb.h"
#include "util/words.h"
#include "write/mapping.h"

typedef enum Origin
{
	FROM_NOWHERE,
	FROM_FIELD,
	FROM_PATH,
	FROM_TOPIC,
	FROM_PARTITION,
	FROM_OFFSET,
	FROM_TIMESTAMP,
	FROM_KEY,
	FROM_VALUE,
	FROM_HEADERS
} Origin;

/* Where a column comes from. */
typedef struct Source
{
	Origin origin;
	FieldPath path;
	Converter *converter;
} Source;

struct Mapping
{
	MappingSpec spec;
	Source *sources; /* one for each column */
	FieldMatcher *value_fields;
	FieldMatcher *key_fields;
	int key_columns;
	bool keeps_value;  /* it has kafka_value */
	bool wants_fields; /* a column comes from a field or a path */
	bool looks_inside; /* and that path is not just the whole value */
	bool needs_fields; /* a value that cannot be decoded is a bad message */

	/* Of the message in hand. */
	Document *value; /* NULL if there is nothing to look into */
	bool key_matched;
	const char *column; /* the one being filled, for errors */
};

static Origin
origin_by_name(const char *name)
{
	static const char *const parts[] = {
		[FROM_TOPIC] = "kafka_topic",	  [FROM_PARTITION] = "kafka_partition",
		[FROM_OFFSET] = "kafka_offset",	  [FROM_TIMESTAMP] = "kafka_timestamp",
		[FROM_KEY] = "kafka_key",		  [FROM_VALUE] = "kafka_value",
		[FROM_HEADERS] = "kafka_headers",
	};

	for (Origin origin = FROM_TOPIC; origin <= FROM_HEADERS; origin++)
	{
		if (strcmp(name, parts[origin]) == 0)
			return origin;
	}
	return FROM_FIELD;
}

/* The writable column that an entry names exactly, or else as SQL would read the name; or -1. */
static int
column_named(const MappingSpec *spec, const char *name)
{
	char *const spellings[] = {pstrdup(name), folded(name)};

	for (size_t s = 0; s < lengthof(spellings); s++)
	{
		truncate_identifier(spellings[s], (int) strlen(spellings[s]), false);
		for (int i = 0; i < spec->ncolumns; i++)
		{
			const Column *column = &spec->columns[i];

			if (column->name != NULL && !column->generated &&
				strcmp(column->name, spellings[s]) == 0)
				return i;
		}
	}
	return -1;
}

/*
 * The first entry of the option "columns" that names no writable column, or
 * NULL.  Of the spec it needs the options, and each column's name and "generated".
 */
const char *
mapping_unknown_column(const MappingSpec *spec)
{
	ListCell *cell;

	foreach(cell, column_options(spec->options))
	{
		const ColumnOption *entry = lfirst(cell);

		if (column_named(spec, entry->name) < 0)
			return entry->name;
	}
	return NULL;
}

/* Raises the error for such an entry, if there is one.  It needs the spec's name too. */
void
mapping_check_columns(const MappingSpec *spec)
{
	const char *unknown = mapping_unknown_column(spec);
	List *names = NIL;

	if (unknown == NULL)
		return;
	for (int i = 0; i < spec->ncolumns; i++)
	{
		if (spec->columns[i].name != NULL && !spec->columns[i].generated)
			names = lappend(names, unconstify(char *, spec->columns[i].name));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("option \"columns\" names \"%s\", which is not a writable column of %s", unknown,
				   spec->name),
			errhint_nearest(unknown, names, "Its keys are columns, and its values are paths."));
}

static void
apply_column_options(Mapping *mapping)
{
	ListCell *cell;

	mapping_check_columns(&mapping->spec);
	foreach(cell, column_options(mapping->spec.options))
	{
		const ColumnOption *entry = lfirst(cell);
		Source *source = &mapping->sources[column_named(&mapping->spec, entry->name)];

		if (entry->path.text == NULL)
			continue;
		source->path = entry->path;
		source->origin = FROM_PATH;
	}
}

/* Works out what the columns need of a value. */
static void
survey_sources(Mapping *mapping)
{
	const char **names = palloc0(mapping->spec.ncolumns * sizeof(char *));
	bool counts_on_fields = false;

	for (int i = 0; i < mapping->spec.ncolumns; i++)
	{
		const Column *column = &mapping->spec.columns[i];
		const Source *source = &mapping->sources[i];
		bool by_name = source->origin == FROM_FIELD;
		bool in_value = by_name || (source->origin == FROM_PATH && source->path.root != ROOT_KEY);

		names[i] = by_name ? column->name : NULL;
		mapping->key_columns += column->in_row_key;
		mapping->keeps_value |= source->origin == FROM_VALUE;
		mapping->wants_fields |= in_value;
		mapping->looks_inside |= in_value && (by_name || source->path.nsteps > 0);
		counts_on_fields |= in_value && (!by_name || (!column->has_default && !column->in_row_key));
	}

	/* A table of raw values may well have a serial id and a load time beside them. */
	mapping->needs_fields = mapping->wants_fields && (counts_on_fields || !mapping->keeps_value);
	mapping->value_fields = fields_create(names, mapping->spec.ncolumns);
	mapping->key_fields = fields_create(names, mapping->spec.ncolumns);
}

/* What the spec points to must last as long as the mapping. */
Mapping *
mapping_create(const MappingSpec *spec)
{
	static const int64 time_units[] = {[TIME_UNIT_NONE] = 0,
									   [TIME_UNIT_SECONDS] = USECS_PER_SEC,
									   [TIME_UNIT_MILLISECONDS] = 1000,
									   [TIME_UNIT_MICROSECONDS] = 1,
									   [TIME_UNIT_NANOSECONDS] = 0};
	Mapping *mapping = palloc0(sizeof(Mapping));

	mapping->spec = *spec;
	mapping->sources = palloc0(spec->ncolumns * sizeof(Source));
	for (int i = 0; i < spec->ncolumns; i++)
	{
		const Column *column = &spec->columns[i];

		if (column->name == NULL || column->generated)
			continue;
		mapping->sources[i].origin = origin_by_name(column->name);
		mapping->sources[i].converter =
			converter_create(column->type, column->typmod, time_units[spec->options->time_unit]);
	}
	apply_column_options(mapping);
	survey_sources(mapping);
	return mapping;
}

/* A whole key or value that may be plain text, such as abc, or decoded, such as JSON's "abc". */
static NullableDatum
convert_whole(Converter *converter, Document *document)
{
	if (converter->type != BYTEAOID && document->format->glance(document->bytes) != VALUE_BYTES)
		return convert_value(converter, &document_decoded(document)->root);
	return convert_bytes(converter, unconstify(bytea *, document->bytes));
}

/* As header[], or as JSON: an array of {"name", "value"}, with the values as text. */
static NullableDatum
convert_headers(Converter *converter, const Message *message)
{
	List *headers = NIL;
	Members members = {0};
	Value json;

	if (converter->kind == CONVERT_ARRAY && converter->parts[0]->type == message_header_type())
		return convert_ready(converter, message_headers(message), false);

	for (int i = 0; i < message->nheaders; i++)
	{
		const MessageHeader *header = &message->headers[i];
		List *fields = add_member(NIL, "name", string_value(message_header_name(header)));
		JsonbValue value = {.type = jbvNull};

		if (header->value != NULL)
			value = string_value(text_cstring(text_from_utf8(text_of_bytea(header->value))));
		headers = add_member(headers, NULL,
							 nested_value(container_of(add_member(fields, "value", value), true)));
	}
	json =
		json_parse(text_of(JsonbToCString(NULL, &container_of(headers, false)->root, 0)), &members);
	return convert_value(converter, &json);
}

/* A column that is not a timestamp gets Kafka's own number, the milliseconds since 1970. */
static Value
timestamp_value(const Converter *converter, const Message *message)
{
	if (!message->has_timestamp)
		return (Value){VALUE_NULL};
	if (converter->kind == CONVERT_TIMESTAMP)
		return (Value){VALUE_INSTANT, .integer = message->timestamp};
	return (Value){VALUE_INTEGER, .integer = message->timestamp / 1000 - UNIX_TIME_ZERO / 1000};
}

/* For the columns whose names start with kafka_. */
static NullableDatum
convert_part(const Source *source, const Message *message)
{
	Converter *converter = source->converter;
	Value value = {VALUE_INTEGER};

	switch (source->origin)
	{
		case FROM_TOPIC:
			return convert_text(converter, text_of(message->topic));
		case FROM_PARTITION:
			value.integer = message->partition;
			break;
		case FROM_OFFSET:
			value.integer = message->offset;
			break;
		case FROM_TIMESTAMP:
			value = timestamp_value(converter, message);
			break;
		case FROM_KEY:
			return convert_bytes(converter, message->key);
		case FROM_VALUE:
			return convert_bytes(converter, message->value);
		default:
			return convert_headers(converter, message);
	}
	return convert_value(converter, &value);
}

/* Finds a column in a key or a value, by its name or its path.  The fields must be matched. */
static inline bool
find_in(Document *document, const FieldMatcher *fields, const Source *source, int index,
		NullableDatum *result)
{
	const Value *value;
	Value found;

	if (source->origin == FROM_FIELD)
		value = fields_get(fields, index);
	else if (source->path.nsteps == 0)
	{
		*result = convert_whole(source->converter, document);
		return true;
	}
	else
	{
		found = document_follow(document, &source->path);
		value = &found;
	}

	if (value == NULL || value->kind == VALUE_ABSENT)
		return false;
	*result = convert_value(source->converter, value);
	return true;
}

/*
 * What the value does not say of the row's key, as in a tombstone, the message's
 * key may: as a field of a record or, for a key of one column, as a whole.
 */
static bool
find_in_key(Mapping *mapping, Document *key, int index, NullableDatum *result)
{
	const Source *source = &mapping->sources[index];

	if (key->format->glance(key->bytes) != VALUE_RECORD)
	{
		if (mapping->key_columns != 1 || !mapping->spec.columns[index].in_row_key)
			return false;
		*result = convert_whole(source->converter, key);
		return true;
	}
	if (source->origin == FROM_PATH && source->path.nsteps == 0)
		return false;
	if (!mapping->key_matched)
		fields_match(mapping->key_fields, &document_decoded(key)->members);
	mapping->key_matched = true;
	return find_in(key, mapping->key_fields, source, index, result);
}

/* Returns whether it was the value's fields that gave the column. */
static inline bool
fill_cell(Mapping *mapping, Change *change, int index, Cells cells)
{
	const Column *column = &mapping->spec.columns[index];
	const Source *source = &mapping->sources[index];
	NullableDatum datum = {.isnull = true};
	bool in_value = false;
	bool given = source->origin >= FROM_TOPIC;

	mapping->column = column->name;
	if (given)
		datum = convert_part(source, change->message);
	else if (source->path.root == ROOT_KEY)
		given = change->key.bytes != NULL && find_in(&change->key, NULL, source, index, &datum);
	else if (source->origin != FROM_NOWHERE)
	{
		given = in_value = mapping->value != NULL &&
						   find_in(mapping->value, mapping->value_fields, source, index, &datum);
		if (!given && change->key.bytes != NULL &&
			(column->in_row_key ||
			 (mapping->spec.is_argument && change->operation == OPERATION_DELETE)))
			given = find_in_key(mapping, &change->key, index, &datum);
	}

	cells.values[index] = datum.value;
	cells.nulls[index] = datum.isnull;
	cells.given[index] = given;
	return in_value;
}

/* Decodes the value if a column needs that.  One that cannot be is the fault of no one column. */
static void
open_value(Mapping *mapping, Document *value)
{
	bool has_fields = value->bytes != NULL && (mapping->needs_fields ||
											   value->format->glance(value->bytes) == VALUE_RECORD);

	mapping->column = NULL;
	mapping->key_matched = false;
	mapping->value = has_fields ? value : NULL;
	if (has_fields && mapping->looks_inside)
		fields_match(mapping->value_fields, &document_decoded(value)->members);
}

static void
refuse_unmatched(const Mapping *mapping, const Document *value)
{
	ValueKind kind = value->format->glance(value->bytes);
	const char *cause = kind == VALUE_RECORD ? ""
						: kind == VALUE_LIST ? ": it is an array"
						: kind == VALUE_TEXT ? ": it is a string, perhaps of JSON encoded twice"
											 : ": it is not an object";

	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("no field of the message matches a column of %s%s", mapping->spec.name, cause),
			errhint("Name columns after fields, give paths in the option \"columns\", or add a "
					"column kafka_value."));
}

/* Fills the cells from the change's current row.  Raises an error if the message is bad. */
void
mapping_fill(Mapping *mapping, Change *change, Cells cells)
{
	bool matched = mapping->keeps_value || !mapping->wants_fields || mapping->spec.is_argument ||
				   change->operation != OPERATION_ROW;

	open_value(mapping, &change->value);
	for (int i = 0; i < mapping->spec.ncolumns; i++)
		matched |= fill_cell(mapping, change, i, cells);
	mapping->column = NULL;
	if (!matched)
		refuse_unmatched(mapping, &change->value);
}

/* The same for the columns of the row's key alone.  The other cells are left as they are. */
void
mapping_fill_key(Mapping *mapping, Change *change, Cells cells)
{
	open_value(mapping, &change->value);
	for (int i = 0; i < mapping->spec.ncolumns; i++)
	{
		if (mapping->spec.columns[i].in_row_key)
			fill_cell(mapping, change, i, cells);
	}
	mapping->column = NULL;
}

/* The column that filling failed on, or NULL. */
const char *
mapping_failed_column(const Mapping *mapping)
{
	return mapping->column;
}

/* Whether some column takes the whole value, so that even a tombstone can be a row. */
bool
mapping_keeps_value(const Mapping *mapping)
{
	return mapping->keeps_value;
}

/* NULL for a column that is dropped or generated. */
Converter *
mapping_converter(const Mapping *mapping, int column)
{
	return mapping->sources[column].converter;
}

/* Whether a column comes from a header or from the message's time, which a tombstone has too. */
bool
mapping_is_outside_value(const Mapping *mapping, int column)
{
	const Source *source = &mapping->sources[column];

	return source->origin == FROM_TIMESTAMP ||
		   (source->origin == FROM_PATH && source->path.root == ROOT_HEADERS);
}
