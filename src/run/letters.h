/*
 * letters.h
 *	  A topic's table and its dead letters, by the job's options.
 *
 * All of this is for a caller that has switched to the job's owner.
 */
#ifndef KS_RUN_LETTERS_H
#define KS_RUN_LETTERS_H

#include "store/jobs.h"
#include "write/batch.h"

typedef struct Sink
{
	const Job *job;
	const char *topic;
	Options options;
	Loader *loader;
	bool has_letters; /* that a later message could supersede */
} Sink;

extern Sink *sink_open(const Job *job, const char *topic, bool isolate_writes, bool is_replay);
extern bool sink_wants_headers(const Job *job, const char *topic);
extern void sink_load(Sink *sink, const Message *messages, int count, Verdict *verdicts);
extern void sink_supersede(Sink *sink, const Message *messages, int count, const Verdict *verdicts);
extern char *rejection_reason(const Verdict *verdict);
extern ErrorData *rejection_error(const Job *job, const Message *message, const Verdict *verdict);

#endif
