/*
 * fields.h
 *	  Matches the fields of a JSON object to the names of columns.
 */
#ifndef KS_WRITE_FIELDS_H
#define KS_WRITE_FIELDS_H

#include "decode/json.h"

typedef struct FieldMatcher FieldMatcher;

extern FieldMatcher *fields_create(const char *const *names, int count);
extern int fields_match(FieldMatcher *matcher, const JsonMembers *object);
extern const JsonSpan *fields_get(const FieldMatcher *matcher, int column);

#endif
