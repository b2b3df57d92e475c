/*
 * names.c
 *	  The tables and functions that options name.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "store/names.h"
#include "util/compat.h"
#include "util/rows.h"
#include "util/words.h"

static List *
split_name(const char *name, const char *what)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || parts == NIL ||
		list_length(parts) > 2)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid %s name \"%s\"", what, name),
				errhint("Write name or schema.name, with double quotes as in SQL."));
	return parse_qualified_name(name);
}

/* Another session, such as pg_cron's, would not find a temporary object. */
static char *
qualified(Oid schema, const char *name)
{
	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a job cannot use the temporary object \"%s\"", name),
				errhint("Make it in an ordinary schema."));
	return quote_qualified_identifier(get_namespace_name(schema), name);
}

/* A table that does not exist is taken to be where CREATE TABLE would put it. */
char *
qualify_table(const char *name)
{
	RangeVar *table = makeRangeVarFromNameList(split_name(name, "table"));
	Oid relid = table_lookup(table);

	return qualified(OidIsValid(relid) ? get_rel_namespace(relid)
									   : RangeVarGetCreationNamespace(table),
					 table->relname);
}

/*
 * In place of {topic} goes the topic in lower case, with an underscore for
 * each dot and hyphen, so that the name needs no quotes.
 */
static char
name_character(char c)
{
	return (char) (c == '.' || c == '-' ? '_' : pg_ascii_tolower((unsigned char) c));
}

bool
same_table_name(const char *topic_a, const char *topic_b)
{
	for (; *topic_a != '\0' && name_character(*topic_a) == name_character(*topic_b); topic_a++)
		topic_b++;
	return *topic_a == '\0' && *topic_b == '\0';
}

/* Without a topic, {topic} stays as it is. */
RangeVar *
table_for_topic(const char *stored, const char *topic)
{
	RangeVar *table = makeRangeVarFromNameList(parse_qualified_name(stored));
	char *part;
	char *place;

	if (topic == NULL)
		return table;
	part = pstrdup(topic);
	for (place = part; *place != '\0'; place++)
		*place = name_character(*place);
	while ((place = strstr(table->relname, TOPIC_PLACEHOLDER)) != NULL)
		table->relname = psprintf("%.*s%s%s", (int) (place - table->relname), table->relname, part,
								  place + strlen(TOPIC_PLACEHOLDER));

	if (strlen(table->relname) >= NAMEDATALEN)
		ereport(
			ERROR, errcode(ERRCODE_NAME_TOO_LONG),
			errmsg("table name \"%s\" for topic \"%s\" is too long", table->relname, topic),
			errdetail("The limit is %d bytes.", NAMEDATALEN - 1),
			errhint("Give the topic a target of its own with kafka_source.set_topic_options()."));
	return table;
}

/* Takes no lock.  Returns InvalidOid if there is no such table. */
Oid
table_lookup(const RangeVar *table)
{
	return RangeVarGetRelid(table, NoLock, true);
}

char *
table_name(const RangeVar *table)
{
	return quote_qualified_identifier(table->schemaname, table->relname);
}

static Oid
find_function(const char *name, FunctionRole role, bool missing_ok)
{
	static const char *const signatures[] = {
		[QUALIFIER_FUNCTION] = "A qualifier takes text and returns boolean.",
		[ESTIMATOR_FUNCTION] = "An estimator takes kafka_source.work_unit and returns float8.",
		[HANDLER_FUNCTION] = "A handler is a function that takes kafka_source.work_unit[].",
	};
	Oid unit = extension_type("work_unit");
	Oid argument = role == QUALIFIER_FUNCTION	? TEXTOID
				   : role == ESTIMATOR_FUNCTION ? unit
												: get_array_type(unit);
	Oid function = LookupFuncName(split_name(name, "function"), 1, &argument, true);

	if (!OidIsValid(function) && missing_ok)
		return InvalidOid;
	if (!OidIsValid(function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("function %s(%s) does not exist", name, format_type_be(argument)),
				errhint("%s", signatures[role]));
	if (get_func_prokind(function) != PROKIND_FUNCTION || get_func_retset(function) ||
		(role != HANDLER_FUNCTION &&
		 get_func_rettype(function) != (role == QUALIFIER_FUNCTION ? BOOLOID : FLOAT8OID)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s has the wrong kind of result", format_procedure(function)),
				errhint("%s It returns one value, not a set.", signatures[role]));
	return function;
}

/* An argument list after the name is allowed, and ignored. */
char *
qualify_function(const char *name, FunctionRole role, bool missing_ok)
{
	const char *arguments = strrchr(name, '(');
	Oid function;

	if (arguments != NULL && name[strlen(name) - 1] == ')')
		name = pnstrdup(name, arguments - name);
	function = find_function(name, role, missing_ok);
	if (!OidIsValid(function))
		return NULL;
	return qualified(get_func_namespace(function), get_func_name(function));
}

/* Checks that the current user may call it. */
FmgrInfo *
function_lookup(const char *stored, FunctionRole role)
{
	Oid function = find_function(stored, role, false);
	AclResult access = function_aclcheck(function, GetUserId(), ACL_EXECUTE);
	FmgrInfo *info = palloc(sizeof(FmgrInfo));

	if (access != ACLCHECK_OK)
		aclcheck_error(access, OBJECT_FUNCTION, stored);
	InvokeFunctionExecuteHook(function);
	fmgr_info(function, info);
	return info;
}

NullableDatum
function_call(FmgrInfo *function, Datum argument)
{
	LOCAL_FCINFO(call, 1);
	NullableDatum result;

	InitFunctionCallInfoData(*call, function, 1, DEFAULT_COLLATION_OID, NULL, NULL);
	call->args[0] = (NullableDatum){argument, false};
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}
