/*
 * bulk.c
 *	  Writes to a plain table many rows at a time, as COPY does.
 *
 * target.c has checked the privileges, and that nothing else hangs on an INSERT.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/nodeModifyTable.h"

#include "write/bulk.h"

typedef struct BulkWriter
{
	Writer writer;
	Relation rel;
	EState *estate;
	ResultRelInfo *checks;
	BulkInsertState bistate;
} BulkWriter;

static ResultRelInfo *
result_relation(const BulkWriter *self)
{
	ResultRelInfo *info = makeNode(ResultRelInfo);

	InitResultRelInfo(info, self->rel, 1, NULL, 0);
	return info;
}

/* Checking here, before anything is written, makes a row that fails cheap to set aside. */
static void
bulk_stage(Writer *writer, TupleTableSlot *slot, int place, Operation operation)
{
	BulkWriter *self = (BulkWriter *) writer;
	TupleConstr *constraints = RelationGetDescr(self->rel)->constr;

	ExecStoreVirtualTuple(slot);
	slot->tts_tableOid = RelationGetRelid(self->rel);
	if (constraints != NULL)
	{
		ResetPerTupleExprContext(self->estate);
		if (constraints->has_generated_stored)
			ExecComputeStoredGenerated(self->checks, self->estate, slot, CMD_INSERT);
		ExecConstraints(self->checks, slot, self->estate);
	}
	ExecMaterializeSlot(slot);
}

/* Nothing that holds a buffer may outlive a subtransaction that fails. */
static void
bulk_write(Writer *writer, TupleTableSlot **slots, int count, bool may_fail)
{
	BulkWriter *self = (BulkWriter *) writer;
	ResultRelInfo *info = result_relation(self);

	table_multi_insert(self->rel, slots, count, GetCurrentCommandId(true), 0,
					   may_fail ? NULL : self->bistate);
	ReleaseBulkInsertStatePin(self->bistate);

	ExecOpenIndices(info, false);
	for (int i = 0; i < count && info->ri_NumIndices > 0; i++)
	{
		MemoryContext caller;

		ResetPerTupleExprContext(self->estate);
		caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(self->estate));
		insert_index_tuples(info, slots[i], self->estate);
		MemoryContextSwitchTo(caller);
	}
	ExecCloseIndices(info);
	CommandCounterIncrement();
}

static void
bulk_close(Writer *writer)
{
	BulkWriter *self = (BulkWriter *) writer;

	FreeBulkInsertState(self->bistate);
	FreeExecutorState(self->estate);
}

Writer *
bulk_writer(const Target *target)
{
	BulkWriter *self = palloc0(sizeof(BulkWriter));

	/* A copy is not counted by reference, so slots can be made in any subtransaction. */
	self->writer = (Writer){CreateTupleDescCopyConstr(RelationGetDescr(target->rel)), bulk_stage,
							bulk_write, bulk_close};
	self->rel = target->rel;
	self->estate = CreateExecutorState();
	init_insert_range_table(self->estate, target->rel);
	self->checks = result_relation(self);
	self->bistate = GetBulkInsertState();
	return &self->writer;
}
