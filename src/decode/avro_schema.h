/*
 * avro_schema.h
 *	  Compiles the JSON of Avro schemas.
 */
#ifndef KS_DECODE_AVRO_SCHEMA_H
#define KS_DECODE_AVRO_SCHEMA_H

#include "nodes/pg_list.h"

#include "decode/avro_split.h"

extern const AvroType *avro_compile(List *sources, MemoryContext context);

#endif
