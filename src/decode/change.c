/*
 * change.c
 *	  What a message asks of a table: an operation, and the values for it.
 *
 * This is the one place that knows how a message says "delete".
 */
#include "postgres.h"

#include "decode/change.h"
#include "decode/json.h"

#define FIRST_MEMBERS 16

/* Lives in the current memory context.  What is decoded later goes to the context of its time. */
Change *
change_create(void)
{
	Change *change = palloc0(sizeof(Change));

	change->key.format = change->value.format = &json_format;
	members_reserve(&change->key.members, FIRST_MEMBERS);
	members_reserve(&change->value.members, FIRST_MEMBERS);
	return change;
}

/* Turns to another message, and finds its operation. */
void
change_begin(Change *change, const Message *message)
{
	change->message = message;
	change->operation = message->value != NULL ? OPERATION_ROW : OPERATION_DELETE;
	change->key.bytes = message->key;
	change->value.bytes = message->value;
	change->key.decoded = change->value.decoded = false;
	change->rows_left = 1;
}

/* Turns to the message's next row, or returns false.  A delete counts as one. */
bool
change_next_row(Change *change)
{
	return change->rows_left-- > 0;
}

/* The document must have bytes. */
Document *
document_decoded(Document *document)
{
	if (!document->decoded)
	{
		document->root = document->format->decode(document->bytes, &document->members);
		document->decoded = true;
	}
	return document;
}

/* Of a repeated field the last one counts, as in jsonb. */
static Value
follow_step(const Value *container, const Members *members, const PathStep *step)
{
	if (step->name == NULL && container->kind == VALUE_LIST && step->index < members->count)
		return members->items[step->index].value;

	for (int i = members->count - 1; step->name != NULL && value_has_fields(container) && i >= 0;
		 i--)
	{
		if (text_equal(members->items[i].name, text_of(step->name)))
			return members->items[i].value;
	}
	return (Value){VALUE_ABSENT};
}

/* What a path of at least one step leads to. */
Value
document_follow(Document *document, const FieldPath *path)
{
	Value value = follow_step(&document_decoded(document)->root, &document->members, path->steps);
	Members members = {0};

	for (int i = 1; i < path->nsteps; i++)
	{
		if (value.kind != VALUE_LIST && !value_has_fields(&value))
			return (Value){VALUE_ABSENT};
		value.format->open(&value, &members);
		value = follow_step(&value, &members, &path->steps[i]);
	}
	return value;
}
