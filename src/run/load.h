/*
 * load.h
 *	  Moves the messages of work units into their tables, or to their handlers.
 */
#ifndef KS_RUN_LOAD_H
#define KS_RUN_LOAD_H

#include "kafka/reader.h"
#include "store/jobs.h"
#include "store/ledger.h"

typedef struct UnitOutcome
{
	int64 position; /* all of the unit before it is loaded */
	Amounts amounts;
	int64 dead_letters;
	int64 tombstones;
	ErrorData *error; /* why the position is short of the unit's end, if that is its own fault */
} UnitOutcome;

extern void transfer_to_tables(const Job *job, Units units, UnitOutcome **outcomes, bool careful);

#endif
