/*
 * changes.c
 *	  Sets up the decoding of a topic's messages, by its options.
 */
#include "postgres.h"

#include "read/changes.h"
#include "store/column_options.h"

/* The result lives in the current memory context. */
Change *
changes_open(const Job *job, const Options *options)
{
	return change_create(rows_option(options));
}
