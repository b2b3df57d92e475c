/*
 * persistence.c
 *	  Keeps track of which topics are loaded into unlogged tables.
 *
 * store/unlogged.c says how that reveals their loss.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "plan/targets.h"
#include "run/persistence.h"
#include "store/unlogged.h"

/* Topics, sorted out by their targets. */
typedef struct Persistence
{
	ColumnArrays logged;
	ColumnArrays unlogged; /* each with the name of such a table */
	Oid last_target;	   /* neighbours mostly share one */
	char *last_unlogged;
} Persistence;

/* Adds the relations in a query's FROM, at any depth. */
static List *
add_sources(List *relations, const Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION)
			relations = list_append_unique_oid(relations, entry->relid);
		else if (entry->rtekind == RTE_SUBQUERY)
			relations = add_sources(relations, entry->subquery);
	}
	return relations;
}

static List *
add_view_sources(List *relations, Oid oid)
{
	Relation view = try_relation_open(oid, AccessShareLock);

	if (view != NULL)
	{
		relations = add_sources(relations, get_view_query(view));
		relation_close(view, AccessShareLock);
	}
	return relations;
}

/*
 * The name of an unlogged table that rows written to the target may end up in,
 * or NULL.  It keeps no lock, so a relation may be gone when it is looked at.
 */
static char *
unlogged_table_under(Oid target)
{
	List *relations = list_make1_oid(target);

	for (int i = 0; i < list_length(relations); i++)
	{
		Oid oid = list_nth_oid(relations, i);
		HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(oid));
		Form_pg_class class;

		if (!HeapTupleIsValid(tuple))
			continue;
		class = (Form_pg_class) GETSTRUCT(tuple);
		if (class->relkind == RELKIND_RELATION && class->relpersistence == RELPERSISTENCE_UNLOGGED)
			return quote_qualified_identifier(get_namespace_name(class->relnamespace),
											  NameStr(class->relname));
		if (class->relkind == RELKIND_VIEW)
			relations = add_view_sources(relations, oid);
		else if (class->relhassubclass)
			relations = list_concat(relations, find_inheritance_children(oid, NoLock));
		heap_freetuple(tuple);
	}
	return NULL;
}

/* A topic without a table is of neither kind, and stays as it was. */
static void
sort_topic(Persistence *persistence, const char *topic, const Options *options)
{
	Oid target = topic_target(options, topic);
	Row row = {0};

	if (!OidIsValid(target))
		return;
	if (target != persistence->last_target)
		persistence->last_unlogged = unlogged_table_under(target);
	persistence->last_target = target;

	row_add_text(&row, topic);
	if (persistence->last_unlogged != NULL)
		row_add_text(&row, persistence->last_unlogged);
	arrays_append(
		persistence->last_unlogged != NULL ? &persistence->unlogged : &persistence->logged, &row);
}

/* For each plan, idle ones too: ALTER TABLE may have changed a target since it was loaded. */
void
persistence_note_survey(const Survey *survey)
{
	Persistence persistence = {0};
	ListCell *cell;

	foreach(cell, survey->topics)
	{
		const SurveyTopic *topic = lfirst(cell);

		sort_topic(&persistence, topic->name, &topic->options);
	}
	unlogged_flag(survey->job->name, &persistence.unlogged);
	unlogged_unflag(survey->job->name, &persistence.logged);
}

/* For the transaction that has loaded and advanced these sorted units. */
void
persistence_note_units(const Job *job, Units units)
{
	Persistence persistence = {0};

	for (int i = 0; i < units.count; i++)
	{
		const char *topic = units.items[i].topic;

		if (i == 0 || strcmp(topic, units.items[i - 1].topic) != 0)
		{
			Options options = job_topic_options(job, topic);

			sort_topic(&persistence, topic, &options);
		}
	}
	unlogged_flag(job->name, &persistence.unlogged);
}
