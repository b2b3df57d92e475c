/*
 * convert.h
 *	  Turns the values in a message into datums of a column's type.
 *
 * A value that the type cannot hold whole is an error: nothing is cut or
 * rounded, except to a float's precision and to the microsecond.
 */
#ifndef KS_WRITE_CONVERT_H
#define KS_WRITE_CONVERT_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#include "write/fields.h"

typedef enum ConverterKind
{
	CONVERT_BY_INPUT, /* with the type's input function */
	CONVERT_BOOLEAN,
	CONVERT_INTEGER,
	CONVERT_NUMERIC,
	CONVERT_MONEY,
	CONVERT_TEXT,
	CONVERT_TIMESTAMP, /* and date */
	CONVERT_CLOCK,	   /* time, timetz, interval */
	CONVERT_JSON,
	CONVERT_ARRAY,
	CONVERT_COMPOSITE
} ConverterKind;

typedef struct Converter
{
	ConverterKind kind;
	Oid type; /* under any domains */
	int32 typmod;
	Oid domain; /* or InvalidOid */
	void *domain_cache;
	MemoryContext context;
	FmgrInfo input;
	Oid input_param;
	int16 typlen;
	bool typbyval;
	char typalign;
	int64 time_unit;

	struct Converter **parts; /* an array's element, or each attribute that is not dropped */
	TupleDesc desc;
	FieldMatcher *matcher;
} Converter;

extern Converter *converter_create(Oid type, int32 typmod, int64 time_unit);
extern NullableDatum convert_value(Converter *converter, const Value *value);
extern NullableDatum convert_text(Converter *converter, Text text);
extern NullableDatum convert_bytes(Converter *converter, bytea *bytes);
extern NullableDatum convert_ready(Converter *converter, Datum value, bool isnull);

#endif
