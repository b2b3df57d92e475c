/*
 * times.h
 *	  Reads dates and timestamps from messages, without guessing.
 */
#ifndef KS_LOAD_TIMES_H
#define KS_LOAD_TIMES_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#include "load/json_scan.h"

#define UNIX_EPOCH_MICROSECONDS ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

/* Calls a built-in input function, without a type modifier. */
static inline Datum
call_plain_input(PGFunction input, const char *string)
{
	return DirectFunctionCall3(input, CStringGetDatum(string), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* "epoch_unit" is the microseconds that a number counts, or 0 if numbers are refused. */
extern Timestamp time_from_text(Text text, bool is_number, Oid type, int64 epoch_unit);
extern bool is_time_of_day(const char *text, bool allow_zone);

#endif
