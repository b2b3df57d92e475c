/*
 * target.h
 *	  A table that is being loaded, and where each of its columns comes from.
 */
#ifndef KS_WRITE_TARGET_H
#define KS_WRITE_TARGET_H

#include "utils/jsonb.h"
#include "utils/rel.h"

#include "decode/path.h"
#include "util/message.h"
#include "write/convert.h"

typedef struct LoadSpec
{
	RangeVar *table;
	Jsonb *columns; /* column name to path, or NULL */
	bool upsert;
	int64 time_unit; /* in microseconds, or 0 */

	/* After a rejection, try no later message of the batch from the same partition. */
	bool stop_at_rejection;

	/*
	 * A row that fails only when it is written, as on a unique index or in a
	 * trigger, can be told from its neighbours only with subtransactions that
	 * each take an id.  Without this flag its error is raised.
	 */
	bool by_message;
} LoadSpec;

typedef enum ColumnSource
{
	FROM_NOWHERE, /* dropped or generated */
	FROM_DEFAULT, /* GENERATED ALWAYS AS IDENTITY */
	FROM_FIELD,
	FROM_PATH,
	FROM_TOPIC,
	FROM_PARTITION,
	FROM_OFFSET,
	FROM_TIMESTAMP,
	FROM_KEY,
	FROM_VALUE,
	FROM_HEADERS
} ColumnSource;

typedef struct Column
{
	const char *name;
	ColumnSource source;
	FieldPath path;
	Converter *converter;
	ExprState *default_value; /* or NULL */
	bool is_serial;			  /* its default is a sequence's next value */
	bool in_row_key;		  /* of the primary key, in upsert mode */
	bool forbidden;			  /* the role may not insert into it */
} Column;

typedef struct Target
{
	Relation rel;
	const char *name; /* qualified and quoted */
	bool upsert;
	bool direct;	 /* bulk.c can do all that INSERT would */
	bool row_by_row; /* a default must see the rows before its own */
	Column *columns; /* one for each attribute */
	int ncolumns;
	int key_columns;
	bool keeps_value;  /* it has kafka_value */
	bool wants_fields; /* a column comes from a field or a path */
	bool looks_inside; /* and that path is not just the whole value */
	bool needs_json;   /* a value that is not JSON is a bad message */
} Target;

extern Target *target_open(const LoadSpec *spec);
extern bool table_wants_headers(Oid table);

#endif
