/*
 * path.h
 *	  The paths of the option "columns", such as $.user.id or key.ids[0].
 */
#ifndef KS_DECODE_PATH_H
#define KS_DECODE_PATH_H

#include <stdbool.h>

typedef struct PathStep
{
	const char *name; /* of a field; NULL for an element of an array */
	int index;
} PathStep;

typedef struct FieldPath
{
	bool from_key;
	PathStep *steps; /* none for the whole key or value */
	int nsteps;
} FieldPath;

extern const char *path_parse(const char *text, FieldPath *path);

#endif
