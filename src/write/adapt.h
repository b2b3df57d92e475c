/*
 * adapt.h
 *	  Reads a value of Connect's or Debezium's as its column's type suggests.
 */
#ifndef KS_WRITE_ADAPT_H
#define KS_WRITE_ADAPT_H

#include "write/convert.h"

extern bool adapt_is_needed(const Converter *converter);
extern Value adapt_value(Converter *converter, const Meaning *meaning, const Value *value);

#endif
