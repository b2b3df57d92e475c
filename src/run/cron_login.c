/*
 * cron_login.c
 *	  Foresees whether pg_cron's jobs can log in.
 *
 * Unless it uses background workers, pg_cron connects like a client that has no
 * password.  On a stock server that fails, at each run, with "connection failed".
 */
#include "postgres.h"

#include <sys/stat.h>

#include "utils/guc.h"

#include "run/cron_login.h"
#include "store/query.h"

/* The method of the first rule in pg_hba.conf for a connection from this machine, or NULL. */
static const char *
login_method(const char *database, const char *role, bool by_socket)
{
	static CatalogQuery query = {
		"SELECT auth_method FROM pg_hba_file_rules"
		" WHERE (type = 'local') = $3 AND type NOT IN ('hostssl', 'hostgssenc')"
		" AND (database && ARRAY['all', $1] OR ('sameuser' = ANY (database) AND $1 = $2))"
		" AND user_name && (ARRAY['all', $2] || ARRAY(SELECT '+' || rolname FROM pg_roles"
		"  WHERE pg_has_role($2::name, oid, 'MEMBER')))"
		" AND CASE WHEN $3 OR netmask IS NULL THEN $3 OR address IN ('all', 'samehost', 'samenet', 'localhost')"
		"  WHEN family(address::inet) = 4 THEN inet '127.0.0.1' & netmask::inet = address::inet & netmask::inet"
		"  ELSE inet '::1' & netmask::inet = address::inet & netmask::inet END"
		" LIMIT 1"};
	Row params = {0};
	List *methods;

	row_add_text(&params, database);
	row_add_text(&params, role);
	row_add_bool(&params, by_socket);
	methods = query_texts(&query, &params);
	return methods != NIL ? linitial(methods) : NULL;
}

static bool
may_have_password(void)
{
	char home[MAXPGPATH];
	struct stat file;

	return getenv("PGPASSWORD") != NULL || getenv("PGPASSFILE") != NULL ||
		   (get_home_path(home) && stat(psprintf("%s/.pgpass", home), &file) == 0);
}

/* Raises an error if the role cannot log in, and warns if that is in doubt. */
void
cron_check_login(const char *database, const char *role)
{
	const char *workers = GetConfigOption("cron.use_background_workers", true, false);
	const char *host = GetConfigOption("cron.host", true, false);
	bool by_socket = host != NULL && (*host == '\0' || *host == '/');
	const char *method;
	const char *cause;
	bool certain = true;

	if (workers != NULL && strcmp(workers, "on") == 0)
		return;

	method = login_method(database, role, by_socket);
	if (!by_socket && *GetConfigOption("listen_addresses", false, false) == '\0')
		cause = "listen_addresses is empty";
	else if (method == NULL || strcmp(method, "reject") == 0)
	{
		cause = "no rule in pg_hba.conf seems to admit it";
		certain = method != NULL;
	}
	else if (strcmp(method, "trust") == 0)
		return;
	else
	{
		bool wants_password = strcmp(method, "scram-sha-256") == 0 || strcmp(method, "md5") == 0 ||
							  strcmp(method, "password") == 0;

		cause = psprintf("pg_hba.conf asks for %s authentication", method);
		certain = wants_password && !may_have_password();
	}

	ereport(
		certain ? ERROR : WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		certain ? errmsg("pg_cron would not be able to log in as role \"%s\"", role)
				: errmsg("pg_cron may not be able to log in as role \"%s\"", role),
		errdetail("It connects like a client, and %s.", cause),
		errhint("Set cron.use_background_workers = on in postgresql.conf and restart, or put the "
				"role's password in the .pgpass file of the server's user."));
}
