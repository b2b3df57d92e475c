/*
 * replay.c
 *	  Tries a job's dead letters again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "run/letters.h"
#include "run/replay.h"
#include "store/dead_letters.h"
#include "util/role.h"

typedef struct ReplayTotals
{
	int64 loaded;
	int64 superseded;
	int64 failed;
} ReplayTotals;

static void
replay_letters(TopicLoad *topic_load, List *letters, ReplayTotals *totals)
{
	Message *messages = palloc(list_length(letters) * sizeof(Message));
	Verdict *verdicts = palloc(list_length(letters) * sizeof(Verdict));
	List *tried = NIL;
	ListCell *cell;

	foreach(cell, letters)
	{
		DeadLetter *letter = lfirst(cell);

		if (letter->superseded && topic_load->options.write_mode == WRITE_UPSERT)
			totals->superseded++;
		else
		{
			messages[list_length(tried)] = letter->message;
			tried = lappend(tried, letter);
		}
	}

	loader_load(topic_load->loader, messages, list_length(tried), verdicts);
	for (int i = 0; i < list_length(tried); i++)
	{
		if (verdicts[i].kind == VERDICT_REJECTED)
		{
			((DeadLetter *) list_nth(tried, i))->reason = rejection_reason(&verdicts[i]);
			totals->failed++;
		}
		else
			totals->loaded++;
	}
	dead_letters_resolve(topic_load->job->name, topic_load->topic, letters);
	letters_supersede(topic_load, messages, list_length(tried), verdicts);
}

static void
replay_topic(const Job *job, const char *topic, ReplayTotals *totals)
{
	TopicLoad *topic_load = topic_load_open(job, topic, true, true);
	MemoryContext batch =
		AllocSetContextCreate(CurrentMemoryContext, "kafka_source replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(batch);
	int64 last_id = 0;
	List *letters;

	loader_defer_constraints(topic_load->loader, false);
	while ((letters = dead_letters_lock(job->name, topic, last_id)) != NIL)
	{
		last_id = ((DeadLetter *) llast(letters))->id;
		replay_letters(topic_load, letters, totals);
		MemoryContextReset(batch);
	}
	loader_defer_constraints(topic_load->loader, true);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch);
	loader_close(topic_load->loader);
}

/* Deletes the letters that load, and returns their number. */
int64
replay_dead_letters(const Job *job)
{
	RoleSwitch saved = role_enter_untrusted(job_owner(job));
	ReplayTotals totals = {0};
	ListCell *cell;

	foreach(cell, dead_letters_topics(job->name))
		replay_topic(job, lfirst(cell), &totals);
	role_leave(saved);

	if (totals.superseded > 0)
		ereport(NOTICE, errmsg("dead letters dropped because a later message with their key was "
							   "applied: " INT64_FORMAT,
							   totals.superseded));
	if (totals.failed > 0)
		ereport(WARNING,
				errmsg("dead letters of job \"%s\" that still cannot be loaded: " INT64_FORMAT,
					   job->name, totals.failed),
				errhint("kafka_source.dead_letters has the reasons."));
	return totals.loaded;
}
