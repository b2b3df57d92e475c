/*
 * portion.h
 *	  Loads a portion of a group as its job's owner, so that one failure holds only itself.
 */
#ifndef KS_RUN_PORTION_H
#define KS_RUN_PORTION_H

#include "run/load.h"

extern UnitOutcome *portion_load(const Job *job, Units units, const LoadTerms *terms);

#endif
