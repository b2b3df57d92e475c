/*
 * keys.h
 *	  The formats that only keys have: text, and Java's integers.
 */
#ifndef KS_DECODE_KEYS_H
#define KS_DECODE_KEYS_H

#include "decode/format.h"

extern const Format text_key_format;
extern const Format integer_key_format;

#endif
