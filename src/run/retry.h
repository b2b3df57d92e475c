/*
 * retry.h
 *	  Loads batches of messages into a table, and returns what it rejects.
 */
#ifndef KS_RUN_RETRY_H
#define KS_RUN_RETRY_H

#include "write/target.h"

#define MAX_BATCH_MESSAGES 1000

typedef enum VerdictKind
{
	VERDICT_LOADED, /* a row was added, replaced or deleted */
	VERDICT_PASSED, /* a tombstone, for which the table has no use */
	VERDICT_REJECTED,
	VERDICT_NOT_TRIED
} VerdictKind;

typedef struct Verdict
{
	VerdictKind kind;
	ErrorData *error;	/* if it was rejected */
	const char *column; /* the one at fault, if one is */
	bool is_delete;
} Verdict;

typedef struct Loader Loader;

extern Loader *loader_open(const LoadSpec *spec);
extern void loader_load(Loader *loader, const Message *messages, int count, Verdict *verdicts);
extern void loader_defer_constraints(const Loader *loader, bool deferred);
extern void loader_close(Loader *loader);
extern bool is_messages_fault(const ErrorData *error);

#endif
