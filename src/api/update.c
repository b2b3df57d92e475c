/*
 * update.c
 *	  What the update script needs and SQL cannot do.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(ks_outside_extension);

/*
 * Runs a statement of the update script as if the administrator had typed it afterwards.
 * PostgreSQL counts a GRANT in an extension's script among the initial privileges, which pg_dump
 * leaves out, so a role would lose it in a restore.
 */
Datum
ks_outside_extension(PG_FUNCTION_ARGS)
{
	bool was_creating = creating_extension;

	SPI_connect();
	creating_extension = false;
	PG_TRY();
	{
		SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0);
	}
	PG_FINALLY();
	{
		creating_extension = was_creating;
	}
	PG_END_TRY();
	SPI_finish();
	PG_RETURN_VOID();
}
