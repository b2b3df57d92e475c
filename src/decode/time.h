/*
 * time.h
 *	  Reads dates and timestamps from messages, without guessing.
 */
#ifndef KS_DECODE_TIME_H
#define KS_DECODE_TIME_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "pgtime.h"

#include "decode/format.h"

/* "time_unit" is the microseconds that a number counts, or 0 if numbers are refused. */
extern Timestamp time_from_text(Text text, bool is_number, Oid type, int64 time_unit);
extern char *respelled_time(const char *time);
extern pg_tz *time_zone_named(const char *name);
extern const char *parse_time(const char *word, TimestampTz *time);

#endif
