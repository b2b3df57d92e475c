/*
 * retry.c
 *	  Loads batches of messages into a table, and returns what it rejects.
 *
 * A batch is first made into rows and then written.  The first step writes
 * nothing, so its subtransaction takes no id, and after a bad message it goes
 * on with the rows that it has.  A default that runs queries would break that,
 * so its table takes both steps for one message at a time.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "read/changes.h"
#include "run/retry.h"
#include "util/attempt.h"
#include "write/bulk.h"
#include "write/mapping.h"
#include "write/statements.h"

struct Loader
{
	LoadSpec spec;
	MemoryContext context;
	MemoryContext row_context;
	Target *target;
	Change *change;
	bool *given;
	Writer *writer;
	List *slots; /* made as they are needed */
};

typedef struct Batch
{
	Loader *loader;
	const Message *messages;
	Verdict *verdicts;
	int count;
	int next; /* the message to make a row of */
	int end;  /* where to stop and write */

	TupleTableSlot **rows;
	int *message_of; /* each row's */
	int nrows;
	int first_written; /* the rows of one attempt to write */
	int nwritten;
} Batch;

/* For the current user.  Close it in the subtransaction that opened it. */
Loader *
loader_open(const LoadSpec *spec)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kafka_source loader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Loader *loader = palloc0(sizeof(Loader));

	loader->spec = *spec;
	loader->context = context;
	loader->row_context =
		AllocSetContextCreate(context, "kafka_source row", ALLOCSET_DEFAULT_SIZES);
	loader->target = target_open(&loader->spec);
	loader->change = changes_open(spec->job, &loader->spec.options);
	loader->given = palloc(loader->target->ncolumns);
	loader->writer = (loader->target->direct ? bulk_writer : statement_writer)(loader->target);
	MemoryContextSwitchTo(caller);
	return loader;
}

void
loader_close(Loader *loader)
{
	if (loader->writer->close != NULL)
		loader->writer->close(loader->writer);
	table_close(loader->target->rel, NoLock);
	MemoryContextDelete(loader->context);
}

/*
 * Sets the table's initially deferred constraints, and no others, so that a row
 * answers for itself when it is written and not at the caller's commit.
 */
void
loader_defer_constraints(const Loader *loader, bool deferred)
{
	Relation rel = loader->target->rel;
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt, .deferred = deferred};

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		/* A foreign key that points here is another table's constraint. */
		if (trigger->tginitdeferred && RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK)
			statement.constraints =
				lappend(statement.constraints,
						makeRangeVar(get_namespace_name(RelationGetNamespace(rel)),
									 get_constraint_name(trigger->tgconstraint), -1));
	}
	if (statement.constraints != NIL)
		AfterTriggerSetState(&statement);
}

/* Whether an error speaks of the message, and not of the table, the role or the server. */
bool
is_messages_fault(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	/* A row that a policy refuses has the SQLSTATE of a missing privilege. */
	if (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
		return error->funcname != NULL && strcmp(error->funcname, "ExecWithCheckOptions") == 0;

	return category == ERRCODE_DATA_EXCEPTION ||
		   category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED || category == ERRCODE_PLPGSQL_ERROR;
}

static void
reject(Batch *batch, int index, ErrorData *error, const char *column)
{
	batch->verdicts[index] =
		(Verdict){VERDICT_REJECTED, error, column != NULL ? column : error->column_name};
	for (int i = index + 1; batch->loader->spec.stop_at_rejection && i < batch->count; i++)
	{
		if (batch->messages[i].partition == batch->messages[index].partition)
			batch->verdicts[i].kind = VERDICT_NOT_TRIED;
	}
}

static TupleTableSlot *
empty_slot(Loader *loader, int index)
{
	if (index == list_length(loader->slots))
	{
		MemoryContext caller = MemoryContextSwitchTo(loader->context);

		loader->slots = lappend(loader->slots,
								MakeSingleTupleTableSlot(loader->writer->desc, &TTSOpsHeapTuple));
		MemoryContextSwitchTo(caller);
	}
	return ExecClearTuple(list_nth(loader->slots, index));
}

static void
make_rows(void *arg)
{
	Batch *batch = arg;
	Loader *loader = batch->loader;
	Target *target = loader->target;
	Change *change = loader->change;

	MemoryContextSwitchTo(loader->row_context);
	for (; batch->next < batch->end; batch->next++)
	{
		const Message *message = &batch->messages[batch->next];
		Verdict *verdict = &batch->verdicts[batch->next];
		TupleTableSlot *slot;

		change_begin(change, message);
		verdict->is_delete = change->operation == OPERATION_DELETE;
		if (verdict->kind == VERDICT_LOADED && verdict->is_delete && !target->upsert &&
			!mapping_keeps_value(target->mapping))
			verdict->kind = VERDICT_PASSED;
		if (verdict->kind != VERDICT_LOADED)
			continue;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(loader->row_context);
		slot = empty_slot(loader, batch->nrows);
		target_fill(target, change, (Cells){slot->tts_values, slot->tts_isnull, loader->given});
		loader->writer->stage(loader->writer, slot, batch->next, change->operation);
		batch->rows[batch->nrows] = slot;
		batch->message_of[batch->nrows++] = batch->next;
	}
}

static void
write_some(void *arg)
{
	Batch *batch = arg;
	Writer *writer = batch->loader->writer;

	writer->write(writer, batch->rows + batch->first_written, batch->nwritten, true);
}

/* Halves the rows that fail together, until each error has its row. */
static void
write_isolating(Batch *batch, int first, int count)
{
	int kept = 0;
	ErrorData *error;

	for (int i = first; i < first + count; i++)
	{
		if (batch->verdicts[batch->message_of[i]].kind != VERDICT_LOADED)
			continue;
		batch->rows[first + kept] = batch->rows[i];
		batch->message_of[first + kept++] = batch->message_of[i];
	}
	if (kept == 0)
		return;

	batch->first_written = first;
	batch->nwritten = kept;
	error = attempt(write_some, batch);
	if (error == NULL)
		return;
	if (!is_messages_fault(error))
		ReThrowError(error);
	if (kept == 1)
		reject(batch, batch->message_of[first], error, NULL);
	else
	{
		write_isolating(batch, first, kept / 2);
		write_isolating(batch, first + kept / 2, kept - kept / 2);
	}
}

static void
load_up_to(Batch *batch, int end)
{
	Loader *loader = batch->loader;

	batch->end = end;
	batch->nrows = 0;
	while (batch->next < end)
	{
		ErrorData *error = attempt(make_rows, batch);

		if (error == NULL)
			break;
		if (!is_messages_fault(error))
			ReThrowError(error);
		reject(batch, batch->next++, error,
			   loader->target->failed_column != NULL
				   ? loader->target->failed_column
				   : mapping_failed_column(loader->target->mapping));
	}

	if (loader->spec.by_message)
		write_isolating(batch, 0, batch->nrows);
	else if (batch->nrows > 0)
		loader->writer->write(loader->writer, batch->rows, batch->nrows, false);
}

/*
 * Loads messages of one topic, in order, and gives each a verdict.  An error
 * that is no message's fault is raised.  Leaves garbage in the current context.
 */
void
loader_load(Loader *loader, const Message *messages, int count, Verdict *verdicts)
{
	Batch batch = {.loader = loader,
				   .messages = messages,
				   .verdicts = verdicts,
				   .count = count,
				   .rows = palloc(count * sizeof(TupleTableSlot *)),
				   .message_of = palloc(count * sizeof(int))};

	memset(verdicts, 0, count * sizeof(Verdict));
	while (batch.next < count)
		load_up_to(&batch, loader->target->row_by_row ? batch.next + 1 : count);

	/* Large rows must not stay behind in slots that later batches do not reach. */
	for (int i = 0; i < Min(count, list_length(loader->slots)); i++)
		ExecClearTuple(list_nth(loader->slots, i));
}
