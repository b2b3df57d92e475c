/*
 * avro.h
 *	  The format Avro.  A payload's schema is an AvroType.
 */
#ifndef KS_DECODE_AVRO_H
#define KS_DECODE_AVRO_H

#include "decode/format.h"

extern const Format avro_format;

#endif
