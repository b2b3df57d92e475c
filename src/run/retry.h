/*
 * retry.h
 *	  Loads a group as its job's owner, so that one failure holds only itself.
 */
#ifndef KS_RUN_RETRY_H
#define KS_RUN_RETRY_H

#include "run/load.h"

extern UnitOutcome *deliver_units(const Job *job, Units units);

#endif
