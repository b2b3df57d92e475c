/*
 * names.h
 *	  The tables and functions that options name.
 *
 * They are stored as qualified and quoted text, and looked up when used.
 */
#ifndef KS_STORE_NAMES_H
#define KS_STORE_NAMES_H

#include "fmgr.h"
#include "nodes/primnodes.h"

#define TOPIC_PLACEHOLDER "{topic}"

typedef enum FunctionRole
{
	QUALIFIER_FUNCTION,
	ESTIMATOR_FUNCTION,
	HANDLER_FUNCTION
} FunctionRole;

extern char *qualify_table(const char *name);
extern RangeVar *table_for_topic(const char *stored, const char *topic);
extern bool same_table_name(const char *topic_a, const char *topic_b);
extern Oid table_lookup(const RangeVar *table);
extern char *table_name(const RangeVar *table);

extern char *qualify_function(const char *name, FunctionRole role, bool missing_ok);
extern FmgrInfo *function_lookup(const char *stored, FunctionRole role);
extern NullableDatum function_call(FmgrInfo *function, Datum argument);

#endif
