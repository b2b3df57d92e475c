/*
 * tables.h
 *	  Gets the target tables of a plan ready.
 */
#ifndef KS_ENGINE_TABLES_H
#define KS_ENGINE_TABLES_H

#include "engine/survey.h"

extern ErrorData **prepare_tables(const Survey *survey);

#endif
