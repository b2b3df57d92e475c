/*
 * writer.h
 *	  The two ways of putting rows into a target.
 */
#ifndef KS_WRITE_WRITER_H
#define KS_WRITE_WRITER_H

#include "executor/tuptable.h"

#include "write/target.h"

/*
 * Rows are held in slots.  The first attributes of a slot are the target's,
 * and a writer may add some of its own.
 */
typedef struct Writer
{
	TupleDesc desc;

	/* Completes and checks the values in an empty slot, and stores them as its row. */
	void (*stage)(struct Writer *writer, TupleTableSlot *slot, int place, Operation operation);

	/* May be called again for some of the rows, if "may_fail" was set and it did. */
	void (*write)(struct Writer *writer, TupleTableSlot **slots, int count, bool may_fail);

	void (*close)(struct Writer *writer); /* optional */
} Writer;

#endif
