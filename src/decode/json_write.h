/*
 * json_write.h
 *	  Writes typed values as JSON.
 */
#ifndef KS_DECODE_JSON_WRITE_H
#define KS_DECODE_JSON_WRITE_H

#include "decode/format.h"

extern Text json_write(const Value *value);

#endif
