/*
 * change.h
 *	  What a message asks of a table: an operation, and the values for it.
 */
#ifndef KS_DECODE_CHANGE_H
#define KS_DECODE_CHANGE_H

#include "decode/format.h"
#include "decode/path.h"

typedef enum Operation
{
	OPERATION_ROW,
	OPERATION_DELETE
} Operation;

/* A message's key or value, decoded when it is first needed. */
typedef struct Document
{
	const Format *format;
	const bytea *bytes; /* NULL if the message has none */
	bool decoded;
	Value root;
	Members members;
} Document;

/* One is made for a topic, and used for each of its messages in turn. */
typedef struct Change
{
	const Message *message;
	Operation operation;
	Document key;
	Document value;
	int rows_left;
} Change;

extern Change *change_create(void);
extern void change_begin(Change *change, const Message *message);
extern bool change_next_row(Change *change);
extern Document *document_decoded(Document *document);
extern Value document_follow(Document *document, const FieldPath *path);

#endif
