/*
 * document.c
 *	  A key, a value or a part of one, and the paths into it.
 */
#include "postgres.h"

#include "decode/document.h"

/* Raises an error if the bytes, which it must have, are not in its format. */
Document *
document_decoded(Document *document)
{
	if (!document->decoded)
	{
		document->members.layout = 0;
		document->root = document->format->decode(document->bytes, &document->members);
		document->decoded = true;
	}
	return document;
}

/* Decodes it, or returns false if its format can tell that the bytes are something else. */
bool
document_is_readable(Document *document)
{
	const Format *format = document->format;

	if (document->decoded)
		return true;
	if (format->try_decode == NULL)
		return format->glance(document->bytes) != VALUE_BYTES &&
			   document_decoded(document)->decoded;
	document->members.layout = 0;
	document->root = format->try_decode(document->bytes, &document->members);
	document->decoded = document->root.kind != VALUE_ABSENT;
	return document->decoded;
}

/* Makes a value of another document the root of this one. */
void
document_set_part(Document *document, const Value *part)
{
	document->root = *part;
	document->decoded = true;
	document->members.count = 0;
	document->members.layout = 0;
	if (value_has_fields(part) || part->kind == VALUE_LIST)
		value_open(part, &document->members);
}

static bool
admits_step(const Value *value, const PathStep *step)
{
	return step->name != NULL ? value_has_fields(value) : value->kind == VALUE_LIST;
}

/* Whether the root is the kind of container that the path's first step needs. */
bool
document_admits(Document *document, const FieldPath *path)
{
	return admits_step(&document_decoded(document)->root, path->steps);
}

/* Of a repeated field the last one counts, as in jsonb. */
static Value
follow_step(const Members *members, const PathStep *step)
{
	Text name;

	if (step->name == NULL)
		return step->index < members->count ? members->items[step->index].value
											: (Value){VALUE_ABSENT};
	name = text_of(step->name);
	for (int i = members->count - 1; i >= 0; i--)
	{
		if (text_equal(members->items[i].name, name))
			return members->items[i].value;
	}
	return (Value){VALUE_ABSENT};
}

static void
refuse_step(const FieldPath *path, const PathStep *step, const Value *value)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("path %s looks for %s in %s", path->text,
				   step->name != NULL ? psprintf("the field \"%s\"", step->name)
									  : psprintf("element %d", step->index),
				   value_kind_name(value->kind)),
			errhint("Where a field has several shapes, or is a string of JSON, load it into jsonb "
					"and take it apart in a generated column or a transform."));
}

/* Follows a path from a step on, as far as it can, and leaves that step at the first not taken. */
static Value
follow(Document *document, const FieldPath *path, int *step)
{
	Value value = document_decoded(document)->root;
	Members members = {0};

	for (int first = *step; *step < path->nsteps && admits_step(&value, &path->steps[*step]);
		 ++*step)
	{
		if (*step > first)
			value_open(&value, &members);
		value = follow_step(*step > first ? &members : &document->members, &path->steps[*step]);
	}
	return value;
}

/* Whether the document says anything where a path leads, even what has the wrong shape. */
bool
document_has(Document *document, const FieldPath *path)
{
	int step = 0;

	return follow(document, path, &step).kind != VALUE_ABSENT;
}

/*
 * What the path's steps, from one on, lead to.  All that lies under a null is
 * null.  A step into anything else that cannot have it is an error.
 */
Value
document_follow(Document *document, const FieldPath *path, int first_step)
{
	int step = first_step;
	Value value = follow(document, path, &step);

	if (step < path->nsteps && value.kind > VALUE_NULL)
		refuse_step(path, &path->steps[step], &value);
	return value;
}
