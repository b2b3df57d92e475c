/*
 * transaction.c
 *	  What is left to do for a job when the transaction commits.
 *
 * The notes kept here are only reminders to look: what counts is in the
 * tables, so a savepoint that is rolled back needs no handling.  A deferred
 * trigger could not do this, since session_replication_role turns it off.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "commit/transaction.h"
#include "kafka/consumer_groups.h"
#include "store/connect.h"
#include "store/ledger.h"
#include "store/runs.h"
#include "store/watermarks.h"
#include "util/attempt.h"

typedef struct JobNote
{
	char *job;
	CommitStep first; /* or NULL */
	bool moved;		  /* watermarks moved */
	bool unmeasured;  /* units were advanced without their bytes */
	bool mirrored;	  /* watermarks moved, and the job has a commit_group */
	Ledger *readings; /* ranges that were read to their end */
	const char *consumer_group;
	KafkaCommit *commit;
} JobNote;

static List *notes; /* in TopTransactionContext */

static JobNote *
note_for(const char *job)
{
	MemoryContext caller;
	JobNote *note;
	ListCell *cell;

	foreach(cell, notes)
	{
		if (strcmp(((JobNote *) lfirst(cell))->job, job) == 0)
			return lfirst(cell);
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	note = palloc0(sizeof(JobNote));
	note->job = pstrdup(job);
	note->readings = ledger_begin();
	notes = lappend(notes, note);
	MemoryContextSwitchTo(caller);
	return note;
}

/* Has the commit call a function first, if the job still exists. */
void
transaction_defer(const Job *job, CommitStep step)
{
	note_for(job->name)->first = step;
}

void
transaction_moved(const Job *job, bool measured)
{
	JobNote *note = note_for(job->name);

	note->moved = true;
	note->unmeasured |= !measured;
	note->mirrored |= job->options.commit_group != NULL;
}

/* A unit's read may come before or after its advance, so the two are matched at commit. */
void
transaction_read(const char *job, const ReadRange *range, int64 microseconds)
{
	Ledger *readings = note_for(job)->readings;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	readings->topic = range->topic;
	readings->partition = range->partition;
	readings->amounts = (Amounts){range->messages, range->bytes, microseconds};
	readings->sink.record(readings, LEDGER_LOADED, range->offsets);
	MemoryContextSwitchTo(caller);
}

static void
warn_not_mirrored(const JobNote *note, const char *cause)
{
	ereport(WARNING,
			errmsg("could not tell consumer group \"%s\" the watermarks of job \"%s\"",
				   note->consumer_group, note->job),
			errdetail_internal("%s", cause),
			errhint("The load is not affected. The group must have no members, and the role needs "
					"the right to read it."));
}

static void
prepare_mirror(void *arg)
{
	JobNote *note = arg;
	Job *job = job_find(note->job);
	Watermarks watermarks = watermarks_read(note->job);
	KafkaCommit *commit;

	if (job == NULL || job->options.commit_group == NULL)
		return;
	note->consumer_group = job->options.commit_group;
	commit = kafka_commit_prepare(connect_job(job), note->consumer_group);
	for (int i = 0; i < watermarks.count; i++)
	{
		const StoredWatermark *watermark = &watermarks.items[i];

		if (job_selects(job, watermark->topic))
		{
			kafka_commit_add(commit, watermark->topic, watermark->partition,
							 watermark->position.next);
			note->commit = commit;
		}
	}
}

static void
prune_ledger(void *name)
{
	Job *job = job_find(name);

	if (job != NULL && job->fault == NULL)
		history_prune_ledger(job);
}

/*
 * Whoever adds to the ledger also prunes it.  Above READ COMMITTED that fails
 * if another has done so since the snapshot, which must not cost the commit.
 */
static void
try_to_prune_ledger(const JobNote *note)
{
	ErrorData *error = attempt(prune_ledger, note->job);

	if (error != NULL && error->sqlerrcode != ERRCODE_T_R_SERIALIZATION_FAILURE)
		ReThrowError(error);
}

static void
before_commit(JobNote *note, bool is_prepare)
{
	Job *job = note->first != NULL ? job_find(note->job) : NULL;

	if (job != NULL)
		note->first(job);
	if (note->unmeasured)
		ledger_complete(note->job, note->readings);
	if (note->moved)
		try_to_prune_ledger(note);
	if (note->mirrored && !is_prepare)
	{
		ErrorData *error = attempt(prepare_mirror, note);

		if (error != NULL && note->consumer_group != NULL)
			warn_not_mirrored(note, error_text(error));
	}
}

static void
after_commit(const JobNote *note)
{
	const char *failure = note->commit != NULL ? kafka_commit_send(note->commit) : NULL;

	if (failure != NULL)
		warn_not_mirrored(note, failure);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	List *pending = notes;
	MemoryContext caller;
	ListCell *cell;

	if (pending == NIL)
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		/* The same transaction may have dropped the extension. */
		if (!OidIsValid(get_extension_oid(EXTENSION_NAME, true)))
			pending = NIL;
		PushActiveSnapshot(GetTransactionSnapshot());
		foreach(cell, pending)
			before_commit(lfirst(cell), event == XACT_EVENT_PRE_PREPARE);
		PopActiveSnapshot();
	}
	else
	{
		notes = NIL;
		if (event != XACT_EVENT_COMMIT)
			pending = NIL;
		foreach(cell, pending)
			after_commit(lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
}

void
transaction_init(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}
