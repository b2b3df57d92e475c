/*
 * advance.h
 *	  Records work units as done, in the caller's transaction.
 */
#ifndef KS_COMMIT_ADVANCE_H
#define KS_COMMIT_ADVANCE_H

#include "store/jobs.h"
#include "store/ledger.h"
#include "store/watermarks.h"

/* What is known of a unit's load. */
typedef struct UnitReport
{
	Amounts amounts;
	const char *error; /* why the load stopped at the unit's end */
} UnitReport;

extern UnitReport *share_amounts(Units units, Amounts total, Estimator estimator);
extern int64 advance_units(const Job *job, Units units, const UnitReport *reports,
						   bool if_not_done);
extern Units units_not_stale(const Job *job, Units units);

#endif
