/*
 * divert_inserts.c
 *	  A module that takes over a table from the planner, as TimescaleDB does.
 *
 * Once it is loaded, what is inserted into "events" goes to "chunk", which must
 * have the same columns.  Nothing in the catalogs says so.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"

PG_MODULE_MAGIC;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
PGDLLEXPORT void _PG_init(void);

static PlannedStmt *
divert_insert(Query *query, const char *text, int options, ParamListInfo parameters)
{
	RangeTblEntry *target =
		query->commandType == CMD_INSERT ? rt_fetch(query->resultRelation, query->rtable) : NULL;

	if (target != NULL && target->relid == RelnameGetRelid("events"))
	{
		Oid chunk = RangeVarGetRelid(makeRangeVar(NULL, "chunk", -1), RowExclusiveLock, false);

#if PG_VERSION_NUM >= 160000
		getRTEPermissionInfo(query->rteperminfos, target)->relid = chunk;
#endif
		target->relid = chunk;
	}
	return standard_planner(query, text, options, parameters);
}

void
_PG_init(void)
{
	planner_hook = divert_insert;
}
