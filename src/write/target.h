/*
 * target.h
 *	  A table that is being loaded, and where each of its columns comes from.
 */
#ifndef KS_WRITE_TARGET_H
#define KS_WRITE_TARGET_H

#include "utils/jsonb.h"
#include "utils/rel.h"

#include "write/mapping.h"

typedef struct LoadSpec
{
	RangeVar *table;
	const struct Job *job;
	Options options;
	Warnings *warnings;
	bool upsert;

	/* After a rejection, try no later message of the batch from the same partition. */
	bool stop_at_rejection;

	/*
	 * A row that fails only when it is written, as on a unique index or in a
	 * trigger, can be told from its neighbours only with subtransactions that
	 * each take an id.  Without this flag its error is raised.
	 */
	bool by_message;
} LoadSpec;

/* What the writers must know of a column, besides what the mapping does. */
typedef struct ColumnDefault
{
	ExprState *expression; /* or NULL */
	bool is_serial;		   /* it is a sequence's next value */
	bool forbidden;		   /* the role may not insert into the column */
} ColumnDefault;

typedef struct Target
{
	Relation rel;
	const char *name; /* qualified and quoted */
	bool upsert;
	bool direct;	 /* bulk.c can do all that INSERT would */
	bool row_by_row; /* a default must see the rows before its own */
	Column *columns; /* one for each attribute */
	ColumnDefault *defaults;
	int ncolumns;
	Mapping *mapping;
	ExprContext *econtext;
	const char *failed_column;
} Target;

extern Target *target_open(const LoadSpec *spec);
extern void target_fill(Target *target, Change *change, Cells cells);
extern bool table_wants_headers(Oid table);

#endif
