/*
 * batch.h
 *	  Loads batches of messages into a table, and returns what it rejects.
 */
#ifndef KS_WRITE_BATCH_H
#define KS_WRITE_BATCH_H

#include "nodes/primnodes.h"
#include "utils/jsonb.h"

#include "util/message.h"

#define MAX_BATCH_MESSAGES 1000

typedef struct LoadSpec
{
	RangeVar *table;
	Jsonb *columns; /* column name to path, or NULL */
	bool upsert;
	int64 epoch_unit; /* in microseconds, or 0 */

	/* After a rejection, try no later message of the batch from the same partition. */
	bool stop_at_rejection;

	/*
	 * A row that fails only when it is written, as on a unique index or in a
	 * trigger, can be told from its neighbours only with subtransactions that
	 * each take an id.  Without this flag its error is raised.
	 */
	bool isolate_writes;
} LoadSpec;

typedef enum Fate
{
	FATE_LOADED, /* a row was added, replaced or deleted */
	FATE_PASSED, /* a tombstone, for which the table has no use */
	FATE_REJECTED,
	FATE_NOT_TRIED
} Fate;

typedef struct Verdict
{
	Fate fate;
	ErrorData *error;	/* if it was rejected */
	const char *column; /* the one at fault, if one is */
} Verdict;

typedef struct Loader Loader;

extern Loader *loader_open(const LoadSpec *spec);
extern void loader_load(Loader *loader, const Message *messages, int count, Verdict *verdicts);
extern void loader_defer_constraints(const Loader *loader, bool deferred);
extern void loader_close(Loader *loader);
extern bool is_messages_fault(const ErrorData *error);

#endif
