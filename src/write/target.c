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

#include "util/jsonb.h"
#include "util/words.h"
#include "write/target.h"

static ColumnSource
source_by_name(const char *name)
{
	static const char *const parts[] = {
		[FROM_TOPIC] = "kafka_topic",	  [FROM_PARTITION] = "kafka_partition",
		[FROM_OFFSET] = "kafka_offset",	  [FROM_TIMESTAMP] = "kafka_timestamp",
		[FROM_KEY] = "kafka_key",		  [FROM_VALUE] = "kafka_value",
		[FROM_HEADERS] = "kafka_headers",
	};

	for (ColumnSource source = FROM_TOPIC; source <= FROM_HEADERS; source++)
	{
		if (strcmp(name, parts[source]) == 0)
			return source;
	}
	return FROM_FIELD;
}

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
prepare_column(Target *target, int index, const LoadSpec *spec, bool may_insert_all)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(target->rel), index);
	Column *column = &target->columns[index];
	Node *expression;

	if (attribute->attisdropped || attribute->attgenerated)
		return;
	column->name = pstrdup(NameStr(attribute->attname));
	column->source = attribute->attidentity == ATTRIBUTE_IDENTITY_ALWAYS
						 ? FROM_DEFAULT
						 : source_by_name(column->name);
	column->converter =
		converter_create(attribute->atttypid, attribute->atttypmod, spec->time_unit);
	column->forbidden =
		!may_insert_all && pg_attribute_aclcheck(RelationGetRelid(target->rel), attribute->attnum,
												 GetUserId(), ACL_INSERT) != ACLCHECK_OK;

	/* A column that our INSERT leaves out gets its default from there. */
	if (column->forbidden || (column->source == FROM_DEFAULT && !target->direct))
		return;
	expression = build_column_default(target->rel, attribute->attnum);
	if (expression == NULL)
		return;
	expression = (Node *) expression_planner((Expr *) expression);
	column->default_value = ExecInitExpr((Expr *) expression, NULL);
	target->row_by_row |= runs_queries(expression, NULL);
	expression = strip_implicit_coercions(expression);
	column->is_serial =
		IsA(expression, NextValueExpr) ||
		(IsA(expression, FuncExpr) && ((FuncExpr *) expression)->funcid == F_NEXTVAL);
}

/* By its exact name, or else as SQL would read the name without quotes. */
static Column *
find_column(const Target *target, const char *name)
{
	const char *const spellings[] = {name, folded(name)};
	List *names = NIL;

	for (size_t s = 0; s < lengthof(spellings); s++)
	{
		for (int i = 0; i < target->ncolumns; i++)
		{
			Column *column = &target->columns[i];

			if (column->source <= FROM_DEFAULT)
				continue;
			if (strcmp(column->name, spellings[s]) == 0)
				return column;
			names = lappend(names, unconstify(char *, column->name));
		}
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("option \"columns\" names \"%s\", which is not a writable column of %s", name,
				   target->name),
			errhint_nearest(name, names, "Its keys are columns, and its values are paths."));
}

static void
apply_paths(Target *target, Jsonb *paths)
{
	ListCell *cell;

	foreach(cell, members_of(&paths->root))
	{
		JsonbMember *member = lfirst(cell);
		Column *column = find_column(target, member->name);
		const char *fault = path_parse(value_text(&member->value), &column->path);

		if (fault != NULL)
			elog(ERROR, "stored path of column \"%s\" is invalid: %s", member->name, fault);
		column->source = FROM_PATH;
	}
}

static void
mark_primary_key(Target *target)
{
	Bitmapset *key = RelationGetIndexAttrBitmap(target->rel, INDEX_ATTR_BITMAP_PRIMARY_KEY);

	for (int i = 0; i < target->ncolumns; i++)
	{
		Column *column = &target->columns[i];

		column->in_row_key = bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, key);
		target->key_columns += column->in_row_key;
		if (column->in_row_key && column->source <= FROM_DEFAULT)
			target->key_columns = -MaxAttrNumber;
	}
	if (target->key_columns <= 0)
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
	bool counts_on_fields = false;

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
	for (int i = 0; i < target->ncolumns; i++)
		prepare_column(target, i, spec, may_insert_all);
	if (spec->columns != NULL)
		apply_paths(target, spec->columns);
	if (spec->upsert)
		mark_primary_key(target);

	for (int i = 0; i < target->ncolumns; i++)
	{
		const Column *column = &target->columns[i];
		bool in_value =
			column->source == FROM_FIELD || (column->source == FROM_PATH && !column->path.from_key);

		target->keeps_value |= column->source == FROM_VALUE;
		target->wants_fields |= in_value;
		target->looks_inside |=
			in_value && (column->source == FROM_FIELD || column->path.nsteps > 0);
		counts_on_fields |= in_value && (column->source == FROM_PATH ||
										 (column->default_value == NULL && !column->in_row_key));
	}

	/* A table of raw values may well have a serial id and a load time beside them. */
	target->needs_json = target->wants_fields && (counts_on_fields || !target->keeps_value);
	return target;
}
