/*
 * replay.c
 *	  Tries a job's dead letters again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "run/letters.h"
#include "run/replay.h"
#include "util/role.h"
#include "write/relation.h"

typedef struct Replay
{
	TopicLoad *load;
	int64 loaded;
	int64 superseded;
	int64 failed;
	int64 ahead;
} Replay;

static const char *
failure_reason(const Verdict *verdict, const Caution *caution)
{
	if (caution == NULL || verdict->error->sqlerrcode != ERRCODE_UNIQUE_VIOLATION)
		return letters_reason(verdict);
	return psprintf("it could undo a later message: %s", letters_reason(verdict));
}

/* Gives those that fail their reasons.  A caution is for one letter. */
static void
load_letters(Replay *replay, List *letters, const Caution *caution)
{
	int count = list_length(letters);
	Message *messages = palloc(count * sizeof(Message));
	Verdict *verdicts = palloc(count * sizeof(Verdict));

	for (int i = 0; i < count; i++)
		messages[i] = ((DeadLetter *) list_nth(letters, i))->message;
	retry_load(replay->load, messages, count, caution, verdicts);
	for (int i = 0; i < count; i++)
	{
		if (verdicts[i].kind == VERDICT_LOADED && caution != NULL && caution->superseded &&
			verdicts[i].written == 0)
			replay->superseded++;
		else if (verdicts[i].kind == VERDICT_LOADED)
			replay->loaded++;
		else
		{
			((DeadLetter *) list_nth(letters, i))->reason = failure_reason(&verdicts[i], caution);
			replay->failed++;
		}
	}
	dead_letters_resolve(replay->load->spec.job->name, replay->load->spec.topic, letters);
	supersede_letters(replay->load->supersession, true);
}

/* A letter that later messages have marked is loaded by itself, in its turn. */
static void
replay_page(Replay *replay, List *letters)
{
	List *unmarked = NIL;
	List *superseded = NIL;
	ListCell *cell;

	foreach(cell, letters)
	{
		DeadLetter *letter = lfirst(cell);
		const Caution *caution = supersede_caution(replay->load->supersession, letter);

		if (caution != NULL && caution->superseded && !caution->is_of_one_row)
			superseded = lappend(superseded, letter);
		else if (caution != NULL)
		{
			load_letters(replay, unmarked, NULL);
			load_letters(replay, list_make1(letter), caution);
			unmarked = NIL;
		}
		else
			unmarked = lappend(unmarked, letter);
	}
	load_letters(replay, unmarked, NULL);
	dead_letters_resolve(replay->load->spec.job->name, replay->load->spec.topic, superseded);
	replay->superseded += list_length(superseded);
}

static void
replay_topic(Replay *replay, const RetrySpec *spec)
{
	TopicLoad *load = retry_open(spec);
	const Target *target = load->shaper->target;
	MemoryContext page =
		AllocSetContextCreate(load->context, "kafka_source replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(page);
	int64 last_id = 0;
	List *letters;

	replay->load = load;
	replay->ahead += dead_letters_count_ahead(spec->job->name, spec->topic);
	dead_letters_drop_repeats(spec->job->name, spec->topic);
	if (target != NULL)
		relation_defer_constraints(target->table, false);
	while ((letters = dead_letters_lock_due(spec->job->name, spec->topic, last_id)) != NIL)
	{
		last_id = ((DeadLetter *) llast(letters))->id;
		replay_page(replay, letters);
		MemoryContextReset(page);
	}
	if (target != NULL)
		relation_defer_constraints(target->table, true);
	MemoryContextSwitchTo(caller);
	retry_close(load);
}

/* Deletes the letters that load, and returns their number. */
int64
replay_dead_letters(const Job *job)
{
	RoleSwitch saved = role_enter_untrusted(job_owner(job));
	RetrySpec spec = {.job = job, .warnings = warnings_create(), .is_replay = true};
	Replay replay = {0};
	ListCell *cell;

	foreach(cell, dead_letters_topics(job->name))
	{
		spec.topic = lfirst(cell);
		replay_topic(&replay, &spec);
	}
	role_leave(saved);

	if (replay.superseded > 0)
		ereport(NOTICE, errmsg("dead letters dropped because a later message with their key was "
							   "applied: " INT64_FORMAT,
							   replay.superseded));
	if (replay.ahead > 0)
		ereport(
			NOTICE,
			errmsg(
				"dead letters left because a seek has the job read their messages again: " INT64_FORMAT,
				replay.ahead));
	if (replay.failed > 0)
		ereport(WARNING,
				errmsg("dead letters of job \"%s\" that still cannot be loaded: " INT64_FORMAT,
					   job->name, replay.failed),
				errhint("kafka_source.dead_letters has the reasons."));
	return replay.loaded;
}
