/*
 * jsonb_build.h
 *	  Makes jsonb of JSON.
 */
#ifndef KS_DECODE_JSONB_BUILD_H
#define KS_DECODE_JSONB_BUILD_H

#include "decode/format.h"

extern Datum jsonb_from_json(Text json);

#endif
