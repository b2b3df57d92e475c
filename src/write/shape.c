/*
 * shape.c
 *	  Makes rows of messages: for the target, or for the transform.
 *
 * Nothing is written here, so after a message's error the rows before it stand.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "store/column_options.h"
#include "store/names.h"
#include "write/shape.h"

/* For the current user.  Close it in the subtransaction that opened it. */
Shaper *
shape_open(const char *job, const char *topic, const Options *options, Change *change,
		   Warnings *warnings)
{
	Shaper *shaper = palloc0(sizeof(Shaper));
	int ncells = 0;

	shaper->options = options;
	shaper->change = change;
	if (options->target != NULL)
	{
		shaper->target =
			target_open(table_for_topic(options->target, topic), job, options, warnings);
		ncells = shaper->target->ncolumns;
	}
	if (options->transform != NULL)
	{
		shaper->transform = transform_open(options, shaper->target, warnings);
		ncells = Max(ncells, shaper->transform->desc->natts);
	}
	shaper->wants_headers =
		column_options_want_headers(options) || change_wants_headers(change) ||
		(shaper->transform != NULL ? shaper->transform->wants_headers
								   : get_attnum(RelationGetRelid(shaper->target->rel),
												"kafka_headers") != InvalidAttrNumber);
	shaper->cells = (Cells){palloc(ncells * sizeof(Datum)), palloc(ncells), palloc(ncells)};
	shaper->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "kafka_source row", ALLOCSET_DEFAULT_SIZES);
	return shaper;
}

void
shape_close(Shaper *shaper)
{
	if (shaper->target != NULL)
		target_close(shaper->target);
}

/* A row of the cells, in the given memory context. */
static TableRow *
make_row(const Shaper *shaper, TupleDesc desc, bool with_given, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	TableRow *row = palloc(sizeof(TableRow));

	*row = (TableRow){.tuple = heap_form_tuple(desc, shaper->cells.values, shaper->cells.nulls)};
	if (with_given)
		row->given = memcpy(palloc(desc->natts), shaper->cells.given, desc->natts);
	MemoryContextSwitchTo(caller);
	return row;
}

/* Raises an error unless the cells have the whole key, and the version if that is needed. */
static void
require_key(Shaper *shaper, bool with_version)
{
	const Target *target = shaper->target;
	const char *key = shaper->options->key_columns != NIL ? "key" : "primary key";

	for (int i = 0; i < target->key->count; i++)
	{
		int column = target->key->parts[i].column;

		shaper->column = target->columns[column].name;
		if (!shaper->cells.given[column])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("neither the value nor the key gives this column of the %s", key),
					errhint("Say where it is with the option \"columns\"."));
		if (shaper->cells.nulls[column])
			ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
					errmsg("this column of the %s is null", key));
	}
	shaper->column = with_version ? target->columns[target->version].name : NULL;
	if (with_version && shaper->cells.nulls[target->version])
		ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("the message has no version"),
				errhint("With version_column, every message must give one."));
}

/* Makes a row for the target of the cells that a message or a transform has given. */
static TableRow *
complete_row(Shaper *shaper, MemoryContext context)
{
	const Target *target = shaper->target;

	if (target->key != NULL)
		require_key(shaper, target->version >= 0);
	for (int i = 0; i < target->ncolumns; i++)
	{
		const Attribute *attribute = &target->attributes[i];

		if (shaper->cells.given[i] && attribute->forbidden)
		{
			shaper->blame = BLAME_OTHER;
			aclcheck_error_col(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(target->rel),
							   target->columns[i].name);
		}
		if (shaper->cells.given[i] || target->late_defaults)
			continue;

		/* A default knows nothing of the message. */
		shaper->column = target->columns[i].name;
		shaper->blame = attribute->default_value != NULL ? BLAME_TABLE : BLAME_MESSAGE;
		target_fill_default(target, i, shaper->cells);
	}
	return make_row(shaper, target->desc, target->late_defaults, context);
}

static void
fill_key(Shaper *shaper)
{
	memset(shaper->cells.nulls, true, shaper->target->ncolumns);
	memset(shaper->cells.given, false, shaper->target->ncolumns);
	shaper->mapping = shaper->target->mapping;
	mapping_fill_key(shaper->target->mapping, shaper->change, shaper->cells);
}

/*
 * Where the rows come from within a message or from a function, its key need
 * not be theirs, and it is not the message that is wrong if it is not.
 */
static TableRow *
delete_row(Shaper *shaper, MemoryContext context)
{
	const Target *target = shaper->target;

	if (shaper->transform != NULL || shaper->options->rows != NULL)
		shaper->blame = BLAME_TABLE;
	if (target == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("transform %s takes no deletes, and there is no target to delete from",
					   shaper->options->transform),
				errhint("Add the field kafka_operation to its argument."));

	fill_key(shaper);
	if (target->deletes_have_version)
		mapping_fill_column(target->mapping, shaper->change, target->version, shaper->cells);
	shaper->mapping = NULL;
	require_key(shaper, target->deletes_have_version);
	return make_row(shaper, target->desc, false, context);
}

/* In append mode a tombstone is a row where a column shows it for one, and otherwise nothing. */
static TableRow *
shape_row(Shaper *shaper, int place, MemoryContext context)
{
	const Target *target = shaper->target;
	const Transform *transform = shaper->transform;
	bool is_delete = shaper->change->operation == OPERATION_DELETE;
	TableRow *row;

	if (transform != NULL && (!is_delete || transform->operation_field >= 0))
	{
		shaper->mapping = transform->mapping;
		transform_fill_argument(transform, shaper->change, place, shaper->cells);
		row = make_row(shaper, transform->desc, true, context);
		row->is_argument = true;
		return row;
	}
	if (is_delete && (target == NULL || target_replaces_rows(target)))
	{
		row = delete_row(shaper, context);
		row->operation = OPERATION_DELETE;
		return row;
	}
	if (is_delete && (target->mode != WRITE_APPEND || transform != NULL ||
					  !mapping_keeps_value(target->mapping)))
		return NULL;

	shaper->mapping = target->mapping;
	mapping_fill(target->mapping, shaper->change, shaper->cells);
	shaper->mapping = NULL;
	return complete_row(shaper, context);
}

static void
suspect_message(Shaper *shaper)
{
	shaper->blame = BLAME_MESSAGE;
	shaper->column = NULL;
	shaper->mapping = NULL;
}

/*
 * Appends the message's rows, if it has any, in the current memory context.
 * After an error some of them may be in the list.
 */
Operation
shape_message(Shaper *shaper, const Message *message, int index, List **rows)
{
	MemoryContext context = CurrentMemoryContext;
	int earlier = list_length(*rows);

	MemoryContextReset(shaper->scratch);
	MemoryContextSwitchTo(shaper->scratch);
	suspect_message(shaper);
	change_begin(shaper->change, message);
	while (change_next_row(shaper->change))
	{
		TableRow *row = shape_row(shaper, list_length(*rows), context);

		suspect_message(shaper);
		if (row == NULL)
			continue;
		row->message = index;
		MemoryContextSwitchTo(context);
		*rows = lappend(*rows, row);
		MemoryContextSwitchTo(shaper->scratch);
	}
	if (list_length(*rows) == earlier && shaper->change->operation == OPERATION_ROW)
		mapping_check_rowless(shaper->transform != NULL ? shaper->transform->mapping
														: shaper->target->mapping,
							  shaper->change);
	MemoryContextSwitchTo(context);
	return shaper->change->operation;
}

/* The target's row for one that the transform has returned. */
TableRow *
shape_product(Shaper *shaper, const Product *product)
{
	MemoryContext context = CurrentMemoryContext;
	TableRow *row;

	MemoryContextReset(shaper->scratch);
	MemoryContextSwitchTo(shaper->scratch);
	suspect_message(shaper);
	transform_fill_row(shaper->transform, product, shaper->cells, &shaper->column);
	row = complete_row(shaper, context);
	row->message = product->argument->message;
	MemoryContextSwitchTo(context);
	return row;
}

/*
 * The key of the one row that a message stands for, or of the row that a
 * tombstone deletes.  Returns false, or raises an error, if that cannot be told.
 */
bool
shape_key(Shaper *shaper, const Message *message, Datum *key)
{
	const RowKey *row_key = shaper->target->key;

	change_begin(shaper->change, message);
	if (shaper->change->operation == OPERATION_ROW &&
		(shaper->transform != NULL || shaper->options->rows != NULL))
		return false;
	if (!change_next_row(shaper->change))
		return false;
	fill_key(shaper);
	for (int i = 0; i < row_key->count; i++)
	{
		if (shaper->cells.nulls[row_key->parts[i].column])
			return false;
		key[i] = shaper->cells.values[row_key->parts[i].column];
	}
	return !change_next_row(shaper->change);
}

/* The names of the columns that the value gives, of a message whose key shape_key can tell. */
List *
shape_given_columns(Shaper *shaper, const Message *message)
{
	const Target *target = shaper->target;
	List *names = NIL;

	change_begin(shaper->change, message);
	(void) change_next_row(shaper->change);
	mapping_find_given(target->mapping, shaper->change, shaper->cells.given);
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (shaper->cells.given[i] || shaper->change->operation == OPERATION_DELETE)
			names = lappend(names, unconstify(char *, target->columns[i].name));
	}
	return names;
}

/*
 * For an error of shape_message or shape_product.  Whatever a format or a type
 * refuses is the message's fault, under any SQLSTATE.
 */
Blame
shape_blame(const Shaper *shaper, const ErrorData *error, const char **column)
{
	*column = shaper->mapping != NULL ? mapping_failed_column(shaper->mapping) : shaper->column;
	if (shaper->blame == BLAME_MESSAGE && blame_is_environment(error))
		return BLAME_OTHER;
	return shaper->blame;
}
