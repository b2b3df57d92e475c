/*
 * rows.c
 *	  The extension's own row types.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/array.h"
#include "utils/syscache.h"

#include "util/rows.h"

/* Looked up each time, since the extension may be dropped and made again. */
Oid
extension_type(const char *name)
{
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
							   ObjectIdGetDatum(get_namespace_oid(EXTENSION_NAME, false)));

	if (!OidIsValid(type))
		elog(ERROR, "type %s.%s does not exist", EXTENSION_NAME, name);
	return type;
}

Datum
array_of_rows(Datum *rows, int count, Oid type)
{
	return PointerGetDatum(construct_array(rows, count, type, -1, false, TYPALIGN_DOUBLE));
}
