/*
 * letters.h
 *	  A topic's table and its dead letters, by the job's options.
 *
 * All of this is for a caller that has switched to the job's owner.
 */
#ifndef KS_RUN_LETTERS_H
#define KS_RUN_LETTERS_H

#include "run/retry.h"
#include "store/jobs.h"

typedef struct TopicLoad
{
	const Job *job;
	const char *topic;
	Options options;
	Loader *loader;
	bool has_letters; /* that a later message could supersede */
} TopicLoad;

extern TopicLoad *topic_load_open(const Job *job, const char *topic, bool by_message,
								  bool is_replay);
extern bool topic_wants_headers(const Job *job, const char *topic);
extern void topic_load_batch(TopicLoad *topic_load, const Message *messages, int count,
							 Verdict *verdicts);
extern void letters_supersede(TopicLoad *topic_load, const Message *messages, int count,
							  const Verdict *verdicts);
extern char *rejection_reason(const Verdict *verdict);
extern ErrorData *rejection_error(const Job *job, const Message *message, const Verdict *verdict);

#endif
