/*
 * fields.h
 *	  Matches the fields of a record to the names of columns.
 */
#ifndef KS_WRITE_FIELDS_H
#define KS_WRITE_FIELDS_H

#include "decode/format.h"

typedef struct FieldMatcher FieldMatcher;

extern FieldMatcher *fields_create(const char *const *names, int count);
extern int fields_match(FieldMatcher *matcher, const Members *object);
extern const Value *fields_get(const FieldMatcher *matcher, int column);

#endif
