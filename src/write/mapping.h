/*
 * mapping.h
 *	  Makes a row of a target from a message.
 */
#ifndef KS_WRITE_MAPPING_H
#define KS_WRITE_MAPPING_H

#include "write/target.h"

typedef struct Mapping Mapping;

extern Mapping *mapping_create(const Target *target);
extern void mapping_fill(Mapping *mapping, const Message *message, Datum *values, bool *nulls);
extern const char *mapping_failed_column(const Mapping *mapping);

#endif
