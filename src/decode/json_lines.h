/*
 * json_lines.h
 *	  The format json_lines: a JSON value on each line.
 */
#ifndef KS_DECODE_JSON_LINES_H
#define KS_DECODE_JSON_LINES_H

#include "decode/format.h"

extern const Format json_lines_format;

#endif
