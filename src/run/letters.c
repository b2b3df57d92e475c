/*
 * letters.c
 *	  A topic's table and its dead letters, by the job's options.
 */
#include "postgres.h"

#include "catalog/namespace.h"

#include "run/letters.h"
#include "store/dead_letters.h"
#include "store/names.h"
#include "util/attempt.h"
#include "write/target.h"

/* In a replay every message is tried, whatever on_bad_message says now. */
Sink *
sink_open(const Job *job, const char *topic, bool isolate_writes, bool is_replay)
{
	static const int64 epoch_units[] = {[EPOCH_NONE] = 0,
										[EPOCH_SECONDS] = USECS_PER_SEC,
										[EPOCH_MILLISECONDS] = 1000,
										[EPOCH_MICROSECONDS] = 1};
	Sink *sink = palloc(sizeof(Sink));
	Options options = job_topic_options(job, topic);
	LoadSpec spec;

	if (options.target == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("job \"%s\" has no target for topic \"%s\"", job->name, topic),
				errhint("Set target or handler, with kafka_source.alter_job() or "
						"kafka_source.set_topic_options()."));

	spec =
		(LoadSpec){.table = table_for_topic(options.target, topic),
				   .columns = options.columns,
				   .upsert = options.write_mode == WRITE_UPSERT,
				   .epoch_unit = epoch_units[options.epoch_unit],
				   .stop_at_rejection = options.on_bad_message == BAD_MESSAGE_ERROR && !is_replay,
				   .isolate_writes = isolate_writes};
	*sink = (Sink){job, topic, options, loader_open(&spec),
				   spec.upsert && dead_letters_exist(job->name, topic)};
	return sink;
}

/* Locks the table, so that the answer holds until it is loaded. */
bool
sink_wants_headers(const Job *job, const char *topic)
{
	Options options = job_topic_options(job, topic);
	Oid table = InvalidOid;

	if (options.target != NULL && options.on_bad_message == BAD_MESSAGE_ERROR)
		table = RangeVarGetRelid(table_for_topic(options.target, topic), AccessShareLock, true);
	return !OidIsValid(table) || table_wants_headers(table);
}

char *
rejection_reason(const Verdict *verdict)
{
	if (verdict->column == NULL)
		return error_text(verdict->error);
	return psprintf("column \"%s\": %s", verdict->column, error_text(verdict->error));
}

/* The error of a message that stops its partition. */
ErrorData *
rejection_error(const Job *job, const Message *message, const Verdict *verdict)
{
	const ErrorData *cause = verdict->error;

	return error_make(
		cause->sqlerrcode,
		psprintf("could not load topic \"%s\" partition %d offset " INT64_FORMAT "%s: %s",
				 message->topic, message->partition, message->offset,
				 verdict->column != NULL ? psprintf(" column \"%s\"", verdict->column) : "",
				 cause->message),
		cause->detail,
		psprintf(
			"%s%sTo go on without the message, set on_bad_message to dead_letter, or pass over it "
			"with kafka_source.seek(%s, " INT64_FORMAT ", %s, %d).",
			cause->hint != NULL ? cause->hint : "", cause->hint != NULL ? " " : "",
			quote_literal_cstr(job->name), message->offset + 1, quote_literal_cstr(message->topic),
			message->partition));
}

/* Marks the dead letters that the loaded messages have made obsolete. */
void
sink_supersede(Sink *sink, const Message *messages, int count, const Verdict *verdicts)
{
	List *loaded = NIL;

	for (int i = 0; sink->has_letters && i < count; i++)
	{
		if (verdicts[i].fate == FATE_LOADED && messages[i].key != NULL)
			loaded = lappend(loaded, unconstify(Message *, &messages[i]));
	}
	dead_letters_supersede(sink->job->name, sink->topic, loaded);
}

/* Loads as loader_load does, and stores the rejected messages if the topic keeps dead letters. */
void
sink_load(Sink *sink, const Message *messages, int count, Verdict *verdicts)
{
	List *letters = NIL;

	loader_load(sink->loader, messages, count, verdicts);
	for (int i = 0; sink->options.on_bad_message == BAD_MESSAGE_DEAD_LETTER && i < count; i++)
	{
		if (verdicts[i].fate == FATE_REJECTED)
		{
			DeadLetter *letter = palloc(sizeof(DeadLetter));

			*letter =
				(DeadLetter){.reason = rejection_reason(&verdicts[i]), .message = messages[i]};
			letters = lappend(letters, letter);
			sink->has_letters = sink->options.write_mode == WRITE_UPSERT;
		}
	}
	dead_letters_add(sink->job->name, letters);
	sink_supersede(sink, messages, count, verdicts);
}
