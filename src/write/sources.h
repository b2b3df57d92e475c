/*
 * sources.h
 *	  Where each column of a mapping comes from, by its name and the option "columns".
 */
#ifndef KS_WRITE_SOURCES_H
#define KS_WRITE_SOURCES_H

#include "write/mapping.h"
#include "write/parts.h"

typedef enum Origin
{
	FROM_NOWHERE,
	FROM_FIELD, /* of its name */
	FROM_PATH,	/* into the value */
	FROM_KEY,	/* by a path */
	FROM_HEADER,
	FROM_PART
} Origin;

typedef struct Source
{
	Origin origin;
	MessagePart part;
	FieldPath path;
	Meaning meaning;
	Converter *converter;
	bool warned; /* that it is generated */
} Source;

extern int source_find_column(const MappingSpec *spec, const char *name);
extern int source_column_named(const MappingSpec *spec, const char *name, const char *option);
extern Source *sources_create(const MappingSpec *spec);

#endif
