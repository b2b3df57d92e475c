/*
 * dead_letters.h
 *	  The table of messages that could not be loaded.
 */
#ifndef KS_STORE_DEAD_LETTERS_H
#define KS_STORE_DEAD_LETTERS_H

#include "nodes/pg_list.h"

#include "util/message.h"

typedef struct DeadLetter
{
	int64 id;
	bool superseded; /* in an upsert topic, a later message with its key has been applied */
	const char *reason;
	Message message;
} DeadLetter;

/* Lists are of DeadLetter, unless they say otherwise. */
extern void dead_letters_add(const char *job, List *letters);
extern List *dead_letters_topics(const char *job);
extern bool dead_letters_exist(const char *job, const char *topic);
extern List *dead_letters_lock(const char *job, const char *topic, int64 after_id);
extern void dead_letters_resolve(const char *job, const char *topic, List *letters);
extern void dead_letters_supersede(const char *job, const char *topic, List *messages);

#endif
