/*
 * shape.h
 *	  Makes rows of messages: for the target, or for the transform.
 */
#ifndef KS_WRITE_SHAPE_H
#define KS_WRITE_SHAPE_H

#include "write/blame.h"
#include "write/transform.h"

typedef struct Shaper
{
	const Options *options;
	Change *change;
	Target *target;		  /* NULL if a transform writes by itself */
	Transform *transform; /* or NULL */
	bool wants_headers;
	Cells cells;
	MemoryContext scratch;

	/* What an error would be put down to just now. */
	Blame blame;
	const char *column;
	const Mapping *mapping; /* at work, or NULL */
} Shaper;

extern Shaper *shape_open(const char *job, const char *topic, const Options *options,
						  Change *change, Warnings *warnings);
extern void shape_close(Shaper *shaper);
extern Operation shape_message(Shaper *shaper, const Message *message, int index, List **rows);
extern TableRow *shape_product(Shaper *shaper, const Product *product);
extern bool shape_key(Shaper *shaper, const Message *message, Datum *key);
extern List *shape_given_columns(Shaper *shaper, const Message *message);
extern Blame shape_blame(const Shaper *shaper, const ErrorData *error, const char **column);

#endif
