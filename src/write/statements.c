/*
 * statements.c
 *	  Writes to any table with INSERT and DELETE, a batch to a statement.
 *
 * The statements read the batch as a named tuplestore, so triggers, rules,
 * partitions, privileges and row security are all PostgreSQL's own.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "util/words.h"
#include "write/statements.h"

#define BATCH "kafka_source_batch"

/* In the batch, the target's columns are c1, c2 and so on, followed by "place" and "gone". */
typedef struct StatementWriter
{
	Writer writer;
	int ncolumns;
	bool upsert;
	char *insert;
	char *delete;
} StatementWriter;

static void
statement_stage(Writer *writer, TupleTableSlot *slot, int place, Operation operation)
{
	StatementWriter *self = (StatementWriter *) writer;

	slot->tts_values[self->ncolumns] = Int32GetDatum(place);
	slot->tts_values[self->ncolumns + 1] =
		BoolGetDatum(self->upsert && operation == OPERATION_DELETE);
	slot->tts_isnull[self->ncolumns] = slot->tts_isnull[self->ncolumns + 1] = false;
	ExecStoreVirtualTuple(slot);
	ExecMaterializeSlot(slot);
}

static void
execute(const char *sql)
{
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not execute \"%s\"", sql);
}

static void
statement_write(Writer *writer, TupleTableSlot **slots, int count, bool may_fail)
{
	StatementWriter *self = (StatementWriter *) writer;
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	EphemeralNamedRelationData batch = {.md = {.name = BATCH,
											   .tupdesc = writer->desc,
											   .enrtype = ENR_NAMED_TUPLESTORE,
											   .enrtuples = count},
										.reldata = rows};
	int tombstones = 0;
	bool isnull;

	for (int i = 0; i < count; i++)
	{
		tuplestore_puttupleslot(rows, slots[i]);
		if (self->upsert)
			tombstones += DatumGetBool(slot_getattr(slots[i], self->ncolumns + 2, &isnull));
	}

	SPI_connect();
	SPI_register_relation(&batch);
	if (tombstones > 0)
		execute(self->delete);
	if (tombstones < count)
		execute(self->insert);
	SPI_finish();
	tuplestore_end(rows);
}

static TupleDesc
batch_descriptor(const Target *target)
{
	TupleDesc desc = CreateTemplateTupleDesc(target->ncolumns + 2);
	AttrNumber number = 1;

	for (; number <= target->ncolumns; number++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(target->rel), number - 1);

		TupleDescInitEntry(desc, number, psprintf("c%d", number),
						   attribute->attisdropped ? INT4OID : attribute->atttypid,
						   attribute->atttypmod, 0);
		TupleDescInitEntryCollation(desc, number, attribute->attcollation);
	}
	TupleDescInitEntry(desc, number++, "place", INT4OID, -1, 0);
	TupleDescInitEntry(desc, number, "gone", BOOLOID, -1, 0);
	return desc;
}

/* Of each key in a batch only the last message counts, so the two statements never meet. */
static void
add_upsert(StatementWriter *self, const Target *target, const char *insert)
{
	List *key = NIL;
	List *batch_key = NIL;
	List *updates = NIL;
	StringInfoData same_key;
	char *latest;

	initStringInfo(&same_key);
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		char *name;

		if (column->name == NULL || column->generated)
			continue;
		name = pstrdup(quote_identifier(column->name));
		if (column->in_row_key)
		{
			key = lappend(key, name);
			batch_key = lappend(batch_key, psprintf("c%d", i + 1));
			appendStringInfo(&same_key, " AND t.%s = b.c%d", name, i + 1);
		}
		else if (!target->defaults[i].is_serial && !target->defaults[i].forbidden)
			updates = lappend(updates, psprintf("%s = excluded.%s", name, name));
	}

	latest = psprintf("(SELECT DISTINCT ON (%s) * FROM " BATCH " ORDER BY %s, place DESC) AS b",
					  joined(batch_key), joined(batch_key));
	self->delete = psprintf("DELETE FROM %s AS t USING %s WHERE b.gone%s", target->name, latest,
							same_key.data);
	self->insert =
		psprintf("%s FROM %s WHERE NOT gone ON CONFLICT (%s) DO %s%s", insert, latest, joined(key),
				 updates != NIL ? "UPDATE SET " : "NOTHING", joined(updates));
}

Writer *
statement_writer(const Target *target)
{
	StatementWriter *self = palloc0(sizeof(StatementWriter));
	List *columns = NIL;
	List *values = NIL;
	char *insert;

	self->writer = (Writer){batch_descriptor(target), statement_stage, statement_write, NULL};
	self->ncolumns = target->ncolumns;
	self->upsert = target->upsert;
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (target->columns[i].name == NULL || target->columns[i].generated ||
			target->defaults[i].forbidden)
			continue;
		columns = lappend(columns, pstrdup(quote_identifier(target->columns[i].name)));
		values = lappend(values, psprintf("c%d", i + 1));
	}

	insert = psprintf("INSERT INTO %s AS t (%s) SELECT %s", target->name, joined(columns),
					  joined(values));
	if (target->upsert)
		add_upsert(self, target, insert);
	else
		self->insert = psprintf("%s FROM " BATCH, insert);
	return &self->writer;
}
