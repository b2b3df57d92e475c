/*
 * target.c
 *	  A table that is being loaded, and where each of its columns comes from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "write/target.h"

/* Decoding headers costs the fetcher as much as all else that it does with a message. */
bool
table_wants_headers(Oid table)
{
	return get_attnum(table, "kafka_headers") != InvalidAttrNumber;
}

static bool
is_volatile_script(Oid function, void *context)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	result = proc->provolatile == PROVOLATILE_VOLATILE && proc->prolang != INTERNALlanguageId &&
			 proc->prolang != ClanguageId;
	ReleaseSysCache(tuple);
	return result;
}

/*
 * Whether an expression may write, or read the rows that were just inserted.
 * Volatile functions in C, such as nextval and gen_random_uuid, are taken to do neither.
 */
static bool
runs_queries(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_volatile_script, context) ||
							expression_tree_walker(node, runs_queries, context));
}

static void
prepare_column(Target *target, int index, bool may_insert_all)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(target->rel), index);
	Column *column = &target->columns[index];
	ColumnDefault *fallback = &target->defaults[index];
	Node *expression;

	if (attribute->attisdropped)
		return;
	*column = (Column){.name = pstrdup(NameStr(attribute->attname)),
					   .type = attribute->atttypid,
					   .typmod = attribute->atttypmod,
					   .generated = attribute->attgenerated ||
									attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS};
	if (attribute->attgenerated)
		return;
	fallback->forbidden =
		!may_insert_all && pg_attribute_aclcheck(RelationGetRelid(target->rel), attribute->attnum,
												 GetUserId(), ACL_INSERT) != ACLCHECK_OK;

	/* A column that our INSERT leaves out gets its default from there. */
	if (fallback->forbidden || (column->generated && !target->direct))
		return;
	expression = build_column_default(target->rel, attribute->attnum);
	if (expression == NULL)
		return;
	expression = (Node *) expression_planner((Expr *) expression);
	column->has_default = true;
	fallback->expression = ExecInitExpr((Expr *) expression, NULL);
	target->row_by_row |= runs_queries(expression, NULL);
	expression = strip_implicit_coercions(expression);
	fallback->is_serial =
		IsA(expression, NextValueExpr) ||
		(IsA(expression, FuncExpr) && ((FuncExpr *) expression)->funcid == F_NEXTVAL);
}

static void
mark_primary_key(Target *target)
{
	Bitmapset *key = RelationGetIndexAttrBitmap(target->rel, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	int key_columns = 0;

	for (int i = 0; i < target->ncolumns; i++)
	{
		Column *column = &target->columns[i];

		column->in_row_key = bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, key);
		key_columns += column->in_row_key;
		if (column->in_row_key && column->generated)
			key_columns = -MaxAttrNumber;
	}
	if (key_columns <= 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has no primary key that messages can give", target->name),
				errdetail("write_mode is upsert, which needs one that is neither generated nor "
						  "deferrable."),
				errhint("Add a primary key, or set write_mode to append."));
}

/*
 * Whether an INSERT would only check constraints and write the heap and the
 * indexes.  Foreign keys and deferred constraints are triggers, and the tables
 * of TimescaleDB and Citus have children, triggers or an access method.
 */
static bool
is_plain_table(Relation rel)
{
	return rel->rd_rel->relkind == RELKIND_RELATION &&
		   rel->rd_tableam == GetHeapamTableAmRoutine() && !rel->rd_rel->relispartition &&
		   !rel->rd_rel->relhassubclass && rel->trigdesc == NULL && rel->rd_rules == NULL &&
		   !IsCatalogRelation(rel) &&
		   check_enable_rls(RelationGetRelid(rel), InvalidOid, false) != RLS_ENABLED;
}

static Relation
open_table(const RangeVar *table, const char *name)
{
	Relation rel = table_openrv_extended(table, RowExclusiveLock, true);

	if (rel == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("target table %s does not exist", name),
				errhint("Create it, or set target_like to have it made."));
	if (rel->rd_rel->relkind != RELKIND_RELATION &&
		rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
		rel->rd_rel->relkind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("target %s is not a table", name),
				errhint("Load a table, or write to this relation from a handler."));
	return rel;
}

/* For the current user. */
Target *
target_open(const LoadSpec *spec)
{
	Target *target = palloc0(sizeof(Target));
	bool may_insert_all;

	target->name = quote_qualified_identifier(spec->table->schemaname, spec->table->relname);
	target->rel = open_table(spec->table, target->name);
	target->upsert = spec->upsert;
	may_insert_all =
		pg_class_aclcheck(RelationGetRelid(target->rel), GetUserId(), ACL_INSERT) == ACLCHECK_OK;
	if (!may_insert_all && pg_attribute_aclcheck_all(RelationGetRelid(target->rel), GetUserId(),
													 ACL_INSERT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, spec->table->relname);
	target->direct = may_insert_all && !spec->upsert && is_plain_table(target->rel);

	target->ncolumns = RelationGetNumberOfAttributes(target->rel);
	target->columns = palloc0(target->ncolumns * sizeof(Column));
	target->defaults = palloc0(target->ncolumns * sizeof(ColumnDefault));
	for (int i = 0; i < target->ncolumns; i++)
		prepare_column(target, i, may_insert_all);
	if (spec->upsert)
		mark_primary_key(target);

	target->mapping = mapping_create(&(MappingSpec){target->name, target->columns, target->ncolumns,
													&spec->options, spec->warnings});
	target->econtext = CreateStandaloneExprContext();
	return target;
}

static NullableDatum
column_default(const Target *target, int index)
{
	const ColumnDefault *fallback = &target->defaults[index];
	Converter *converter = mapping_converter(target->mapping, index);
	NullableDatum result = {.isnull = true};

	if (fallback->expression != NULL)
		result.value = ExecEvalExpr(fallback->expression, target->econtext, &result.isnull);
	else if (converter != NULL && !fallback->forbidden)
		result = convert_ready(converter, (Datum) 0, true);
	return result;
}

/* Makes a whole row, or in upsert mode the key of a delete.  Raises an error if the message is bad.
 */
void
target_fill(Target *target, Change *change, Cells cells)
{
	bool only_key = target->upsert && change->operation == OPERATION_DELETE;

	target->failed_column = NULL;
	if (only_key)
	{
		memset(cells.nulls, true, target->ncolumns);
		memset(cells.given, false, target->ncolumns);
	}
	(only_key ? mapping_fill_key : mapping_fill)(target->mapping, change, cells);

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];

		target->failed_column = column->name;
		if (cells.given[i] && target->defaults[i].forbidden)
			aclcheck_error_col(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(target->rel),
							   column->name);
		if (column->in_row_key && !cells.given[i])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("neither the value nor the key gives this column of the primary key"),
					errhint("Say where it is with the option \"columns\"."));
		if (column->in_row_key && cells.nulls[i])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("this column of the primary key is null"));
		if (!cells.given[i] && !only_key)
		{
			NullableDatum datum = column_default(target, i);

			cells.values[i] = datum.value;
			cells.nulls[i] = datum.isnull;
		}
	}
	target->failed_column = NULL;
}
