/*
 * blame.c
 *	  Whose fault an error is.
 *
 * Only its own fault makes a message bad.  Blaming it for the table's would
 * turn all good traffic into dead letters while nothing seems wrong.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "nodes/makefuncs.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"

#include "write/blame.h"

/* "classes" has the first two characters of some SQLSTATEs, with a space between. */
static bool
in_classes(const ErrorData *error, const char *classes)
{
	return strstr(classes, pnstrdup(unpack_sql_state(error->sqlerrcode), 2)) != NULL;
}

/* Connections, conflicts, resources, locks, operators and the system: never a message's fault. */
bool
blame_is_environment(const ErrorData *error)
{
	return in_classes(error, "08 40 53 55 57 58");
}

static bool
raised_by(const ErrorData *error, const char *function)
{
	return error->funcname != NULL && strcmp(error->funcname, function) == 0;
}

/* The row in hand, as a partition of the target lays it out.  NULL if that is not known. */
static TupleTableSlot *
row_as_partition(const Target *target, Relation partition)
{
	const TableRow *row = target->row_in_hand;
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(RelationGetDescr(partition)), &TTSOpsVirtual);

	ExecStoreAllNullTuple(slot);
	for (int i = 0; i < target->ncolumns; i++)
	{
		AttrNumber number = target->attributes[i].in_table;

		if (number == 0)
			continue;
		number = get_attnum(RelationGetRelid(partition),
							get_attname(RelationGetRelid(target->table), number, false));
		slot->tts_values[number - 1] =
			heap_getattr(row->tuple, i + 1, target->desc, &slot->tts_isnull[number - 1]);
	}
	return slot;
}

/* Whether a column of the partition key was left to a default that the row does not show. */
static bool
key_is_defaulted(const Target *target, Relation partition)
{
	const bool *given = target->row_in_hand->given;
	Bitmapset *defaulted = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(partition); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(partition), i);
		AttrNumber number =
			get_attnum(RelationGetRelid(target->table), NameStr(attribute->attname));
		bool shown = false;

		for (int c = 0; c < target->ncolumns; c++)
			shown |= target->attributes[c].in_table == number && target_is_writable(target, c) &&
					 (given == NULL || given[c]);
		if (!shown && (attribute->atthasdef || attribute->attidentity))
			defaulted = bms_add_member(defaulted, i + 1 - FirstLowInvalidHeapAttributeNumber);
	}
	return has_partition_attrs(partition, defaulted, NULL);
}

/* Whether the row's partition key is null, or lies below the lowest bound of a range. */
static bool
can_have_no_partition(const Target *target, Relation rel)
{
	PartitionKey key = RelationGetPartitionKey(rel);
	PartitionDesc partitions = RelationGetPartitionDesc(rel, true);
	EState *estate = CreateExecutorState();
	ExprContext *econtext = GetPerTupleExprContext(estate);
	Datum values[PARTITION_MAX_KEYS];
	int expressions = 0;
	bool isnull = false;
	bool result;

	econtext->ecxt_scantuple = row_as_partition(target, rel);
	for (int i = 0; i < key->partnatts && !isnull; i++)
		values[i] =
			key->partattrs[i] != 0
				? slot_getattr(econtext->ecxt_scantuple, key->partattrs[i], &isnull)
				: ExecEvalExpr(ExecPrepareExpr(list_nth(key->partexprs, expressions++), estate),
							   econtext, &isnull);

	if (isnull)
		result = key->strategy != PARTITION_STRATEGY_HASH;
	else
		result = key->strategy == PARTITION_STRATEGY_RANGE && partitions->nparts > 0 &&
				 partition_range_datum_bsearch(key->partsupfunc, key->partcollation,
											   partitions->boundinfo, key->partnatts, values,
											   &isnull) < 0;
	FreeExecutorState(estate);
	return result;
}

/* Partitions are added as time goes on, so a missing one is the table's fault as a rule. */
static Blame
blame_for_routing(const ErrorData *error, const Target *target)
{
	Relation rel;
	bool is_messages;

	if (target == NULL || target->row_in_hand == NULL || error->table_name == NULL)
		return BLAME_TABLE;
	rel = table_openrv(makeRangeVar(error->schema_name, error->table_name, -1), AccessShareLock);
	is_messages =
		(rel == target->table || list_member_oid(get_partition_ancestors(RelationGetRelid(rel)),
												 RelationGetRelid(target->table))) &&
		!key_is_defaulted(target, rel) && can_have_no_partition(target, rel);
	table_close(rel, NoLock);
	return is_messages ? BLAME_MESSAGE : BLAME_TABLE;
}

/*
 * For an error in writing one message with statements.  "in_users_code" says
 * that it came from a trigger or a transform, which may use any SQLSTATE to
 * refuse a row.  There may be no target.
 */
Blame
blame_for_write(const ErrorData *error, const Target *target, bool in_users_code)
{
	/* A row that a policy refuses has the SQLSTATE of a missing privilege. */
	if (raised_by(error, "ExecWithCheckOptions"))
		return BLAME_MESSAGE;
	if (blame_is_environment(error) || in_classes(error, "42 XX"))
		return BLAME_OTHER;
	if (error->sqlerrcode == ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED)
		return BLAME_TABLE;
	if (error->sqlerrcode == ERRCODE_CHECK_VIOLATION && raised_by(error, "ExecFindPartition"))
		return blame_for_routing(error, target);

	/* These say that our statement cannot be run here, or not on the foreign server. */
	if (!in_users_code && in_classes(error, "0A 25 28 2F 3D 3F 72 F0 HV"))
		return BLAME_OTHER;
	return BLAME_MESSAGE;
}
