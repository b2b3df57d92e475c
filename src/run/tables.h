/*
 * tables.h
 *	  Gets the target tables of a plan ready.
 */
#ifndef KS_RUN_TABLES_H
#define KS_RUN_TABLES_H

#include "plan/survey.h"

extern ErrorData **prepare_tables(const Survey *survey);

#endif
