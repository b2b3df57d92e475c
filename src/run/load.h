/*
 * load.h
 *	  Reads work units from Kafka into their topics' tables.
 */
#ifndef KS_RUN_LOAD_H
#define KS_RUN_LOAD_H

#include "commit/advance.h"

extern void load_into_tables(const Job *job, Units units, UnitOutcome **outcomes, bool by_message);

#endif
