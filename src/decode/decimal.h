/*
 * decimal.h
 *	  Spells the decimals of Java, Avro and Connect.
 */
#ifndef KS_DECODE_DECIMAL_H
#define KS_DECODE_DECIMAL_H

#include "decode/value.h"

/* The 1,000 digits that a numeric column can be declared with take 416. */
#define MAX_DECIMAL_BYTES 512

/* The most digits that numeric has after the point. */
#define MAX_DECIMAL_SCALE 16383

extern Text decimal_from_bytes(Text bytes, int scale);

#endif
