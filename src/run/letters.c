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
TopicLoad *
topic_load_open(const Job *job, const char *topic, bool by_message, bool is_replay)
{
	TopicLoad *topic_load = palloc(sizeof(TopicLoad));
	Options options = job_topic_options(job, topic);
	LoadSpec spec;

	if (options.target == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("job \"%s\" has no target for topic \"%s\"", job->name, topic),
				errhint("Set target or handler, with kafka_source.alter_job() or "
						"kafka_source.set_topic_options()."));

	spec =
		(LoadSpec){.table = table_for_topic(options.target, topic),
				   .job = job,
				   .options = options,
				   .warnings = warnings_create(),
				   .upsert = options.write_mode == WRITE_UPSERT,
				   .stop_at_rejection = options.on_bad_message == BAD_MESSAGE_ERROR && !is_replay,
				   .by_message = by_message};
	*topic_load = (TopicLoad){job, topic, options, loader_open(&spec),
							  spec.upsert && dead_letters_exist(job->name, topic)};
	return topic_load;
}

/* Locks the table, so that the answer holds until it is loaded. */
bool
topic_wants_headers(const Job *job, const char *topic)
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
letters_supersede(TopicLoad *topic_load, const Message *messages, int count,
				  const Verdict *verdicts)
{
	List *loaded = NIL;

	for (int i = 0; topic_load->has_letters && i < count; i++)
	{
		if (verdicts[i].kind == VERDICT_LOADED && messages[i].key != NULL)
			loaded = lappend(loaded, unconstify(Message *, &messages[i]));
	}
	dead_letters_supersede(topic_load->job->name, topic_load->topic, loaded);
}

/* Loads as loader_load does, and stores the rejected messages if the topic keeps dead letters. */
void
topic_load_batch(TopicLoad *topic_load, const Message *messages, int count, Verdict *verdicts)
{
	List *letters = NIL;

	loader_load(topic_load->loader, messages, count, verdicts);
	for (int i = 0; topic_load->options.on_bad_message == BAD_MESSAGE_DEAD_LETTER && i < count; i++)
	{
		if (verdicts[i].kind == VERDICT_REJECTED)
		{
			DeadLetter *letter = palloc(sizeof(DeadLetter));

			*letter =
				(DeadLetter){.reason = rejection_reason(&verdicts[i]), .message = messages[i]};
			letters = lappend(letters, letter);
			topic_load->has_letters = topic_load->options.write_mode == WRITE_UPSERT;
		}
	}
	dead_letters_add(topic_load->job->name, letters);
	letters_supersede(topic_load, messages, count, verdicts);
}
