/*
 * convert.c
 *	  Chooses how a type is made, and builds arrays, rows and domains.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "decode/json.h"
#include "util/message.h"
#include "write/convert.h"
#include "write/scalars.h"

static ConverterKind
kind_of(Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return CONVERT_BOOLEAN;
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return CONVERT_INTEGER;
		case NUMERICOID:
			return CONVERT_NUMERIC;
		case MONEYOID:
			return CONVERT_MONEY;
		case TEXTOID:
		case VARCHAROID:
			return CONVERT_TEXT;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return CONVERT_TIMESTAMP;
		case TIMEOID:
		case TIMETZOID:
		case INTERVALOID:
			return CONVERT_CLOCK;
		case JSONOID:
		case JSONBOID:
			return CONVERT_JSON;
		default:
			break;
	}
	if (type_is_array(type) && get_array_type(get_element_type(type)) == type)
		return CONVERT_ARRAY;
	return get_typtype(type) == TYPTYPE_COMPOSITE ? CONVERT_COMPOSITE : CONVERT_BY_INPUT;
}

static void
add_attributes(Converter *converter)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(converter->type, -1);
	const char **names = palloc0(desc->natts * sizeof(char *));

	converter->desc = desc;
	converter->parts = palloc0(desc->natts * sizeof(Converter *));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped)
			continue;
		names[i] = NameStr(attribute->attname);
		converter->parts[i] =
			converter_create(attribute->atttypid, attribute->atttypmod, converter->time_unit);
	}
	converter->matcher = fields_create(names, desc->natts);
}

Converter *
converter_create(Oid type, int32 typmod, int64 time_unit)
{
	Converter *converter = palloc0(sizeof(Converter));
	Oid input;

	check_stack_depth();
	converter->typmod = typmod;
	converter->type = getBaseTypeAndTypmod(type, &converter->typmod);
	converter->domain = converter->type != type ? type : InvalidOid;

	/* This plans the constraints, so that a fault of their own is not put down to a message. */
	if (OidIsValid(converter->domain))
		(void) DomainHasConstraints(type);
	converter->context = CurrentMemoryContext;
	converter->kind = kind_of(converter->type);
	converter->time_unit = time_unit;
	get_typlenbyvalalign(converter->type, &converter->typlen, &converter->typbyval,
						 &converter->typalign);
	getTypeInputInfo(converter->type, &input, &converter->input_param);
	fmgr_info(input, &converter->input);

	if (converter->kind == CONVERT_ARRAY)
	{
		converter->parts = palloc(sizeof(Converter *));
		converter->parts[0] =
			converter_create(get_element_type(converter->type), converter->typmod, time_unit);
	}
	else if (converter->kind == CONVERT_COMPOSITE)
		add_attributes(converter);
	return converter;
}

/* A datum of the base type, or a null, once any domain has accepted it. */
NullableDatum
convert_ready(Converter *converter, Datum value, bool isnull)
{
	if (OidIsValid(converter->domain))
		domain_check(value, isnull, converter->domain, &converter->domain_cache,
					 converter->context);
	return (NullableDatum){value, isnull};
}

typedef struct ArrayBuilder
{
	Converter *element;
	ArrayBuildState *values;
	int ndims; /* 0 until the first element is reached */
	int dims[MAXDIM];
} ArrayBuilder;

static void
uneven_array(void)
{
	ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
			errmsg("nested arrays must be alike in length and depth, and at most %d deep", MAXDIM),
			errhint("Load other shapes into a jsonb column."));
}

static void
add_elements(ArrayBuilder *builder, const Value *list, int depth)
{
	Converter *element = builder->element;
	Members members = {0};
	bool nests = element->kind != CONVERT_JSON && element->kind != CONVERT_ARRAY;

	list->format->open(list, &members);
	if (depth == MAXDIM || (builder->ndims > 0 && builder->dims[depth] != members.count))
		uneven_array();
	builder->dims[depth] = members.count;
	if (builder->ndims == 0 &&
		!(nests && members.count > 0 && members.items[0].value.kind == VALUE_LIST))
		builder->ndims = depth + 1;

	for (int i = 0; i < members.count; i++)
	{
		const Value *value = &members.items[i].value;
		bool is_array = nests && value->kind == VALUE_LIST;
		NullableDatum datum;

		if (is_array == (builder->ndims == depth + 1))
			uneven_array();
		if (is_array)
		{
			add_elements(builder, value, depth + 1);
			continue;
		}
		datum = convert_value(element, value);
		accumArrayResult(builder->values, datum.value, datum.isnull, builder->values->element_type,
						 CurrentMemoryContext);
	}
}

static ArrayBuildState *
begin_array(const Converter *element)
{
	return initArrayResult(OidIsValid(element->domain) ? element->domain : element->type,
						   CurrentMemoryContext, false);
}

static Datum
array_from_list(Converter *converter, const Value *list)
{
	ArrayBuilder builder = {converter->parts[0], begin_array(converter->parts[0])};
	int bounds[MAXDIM];

	add_elements(&builder, list, 0);
	for (int i = 0; i < MAXDIM; i++)
		bounds[i] = 1;
	return makeMdArrayResult(builder.values, builder.ndims, builder.dims, bounds,
							 CurrentMemoryContext, false);
}

/* An array as PostgreSQL writes it, whose elements are held to the same rules as JSON's. */
static Datum
array_from_text(Converter *converter, Text literal)
{
	Converter *element = converter->parts[0];
	ArrayType *array =
		DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, text_cstring(literal), TEXTOID, -1));
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	ArrayBuildState *values = begin_array(element);
	NullableDatum item;

	while (array_iterate(iterator, &item.value, &item.isnull))
	{
		const text *string = (text *) DatumGetPointer(item.value);

		item = item.isnull ? convert_ready(element, (Datum) 0, true)
						   : convert_text(element, (Text){VARDATA_ANY(string),
														  (int) VARSIZE_ANY_EXHDR(string)});
		accumArrayResult(values, item.value, item.isnull, values->element_type,
						 CurrentMemoryContext);
	}
	return makeMdArrayResult(values, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
							 CurrentMemoryContext, false);
}

static Datum
row_from_record(Converter *converter, const Value *record)
{
	int count = converter->desc->natts;
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));
	Members members = {0};

	record->format->open(record, &members);
	if (fields_match(converter->matcher, &members) == 0 && members.count > 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("no field of the object matches an attribute of type %s",
					   format_type_be(converter->type)));

	for (int i = 0; i < count; i++)
	{
		const Value *field = fields_get(converter->matcher, i);
		NullableDatum datum = {.isnull = true};

		if (field != NULL)
			datum = convert_value(converter->parts[i], field);
		else if (converter->parts[i] != NULL)
			datum = convert_ready(converter->parts[i], (Datum) 0, true);
		values[i] = datum.value;
		nulls[i] = datum.isnull;
	}
	return HeapTupleGetDatum(heap_form_tuple(converter->desc, values, nulls));
}

/* The input functions of arrays and rows would round their parts. */
static inline Datum
value_from_text(Converter *converter, Text text, bool is_number)
{
	if (converter->kind == CONVERT_ARRAY)
		return array_from_text(converter, text);
	if (converter->kind == CONVERT_COMPOSITE)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("a value of type %s must be a JSON object", format_type_be(converter->type)));
	return scalar_from_text(converter, text, is_number);
}

/* A value of the column's own kind is taken as it is, and any other by its text. */
NullableDatum
convert_value(Converter *converter, const Value *value)
{
	ValueKind kind = value->kind;
	Datum result;

	if (kind == VALUE_NULL)
		return convert_ready(converter, (Datum) 0, true);

	if (converter->kind == CONVERT_JSON)
		result = scalar_from_text(converter, value_as_json(value), false);
	else if ((kind == VALUE_TEXT || kind == VALUE_DECIMAL) && !value->encoded)
		result = value_from_text(converter, value->text, kind == VALUE_DECIMAL);
	else if (converter->kind == CONVERT_BOOLEAN && kind == VALUE_BOOLEAN)
		result = BoolGetDatum(value->integer != 0);
	else if (converter->kind == CONVERT_INTEGER && kind == VALUE_INTEGER)
		result = scalar_from_integer(converter, value->integer);
	else if (converter->kind == CONVERT_TIMESTAMP && kind == VALUE_INSTANT)
		result = scalar_from_time(converter, value->integer);
	else if (converter->kind == CONVERT_ARRAY && kind == VALUE_LIST)
		result = array_from_list(converter, value);
	else if (converter->kind == CONVERT_COMPOSITE && value_has_fields(value))
		result = row_from_record(converter, value);
	else
		result =
			value_from_text(converter, value_as_text(value),
							kind == VALUE_INTEGER || kind == VALUE_FLOAT || kind == VALUE_DECIMAL);
	return convert_ready(converter, result, false);
}

NullableDatum
convert_text(Converter *converter, Text text)
{
	return convert_ready(converter, value_from_text(converter, text, false), false);
}

/* A message's whole key or value: as it is into bytea, and otherwise as UTF-8. */
NullableDatum
convert_bytes(Converter *converter, bytea *bytes)
{
	Text json;

	if (bytes == NULL || converter->type == BYTEAOID)
		return convert_ready(converter, PointerGetDatum(bytes), bytes == NULL);
	if (converter->kind != CONVERT_JSON)
		return convert_text(converter, text_from_utf8(text_of_bytea(bytes)));

	json = json_document(bytes);
	json_check_depth(json);
	return convert_ready(converter,
						 InputFunctionCall(&converter->input, unconstify(char *, json.data),
										   converter->input_param, -1),
						 false);
}
