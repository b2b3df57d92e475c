/*
 * epoch.h
 *	  Numbers that count time.
 */
#ifndef KS_DECODE_EPOCH_H
#define KS_DECODE_EPOCH_H

/* All but the last are the choices of the option epoch_unit, in order. */
typedef enum TimeUnit
{
	TIME_UNIT_NONE,
	TIME_UNIT_SECONDS,
	TIME_UNIT_MILLISECONDS,
	TIME_UNIT_MICROSECONDS,
	TIME_UNIT_NANOSECONDS,
	TIME_UNIT_DAYS
} TimeUnit;

#endif
