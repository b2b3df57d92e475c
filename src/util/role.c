/*
 * role.c
 *	  Runs code as another role.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "util/role.h"

/* Changes a setting between role_enter and role_leave. */
void
set_until_leave(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

RoleSwitch
role_enter(Oid role, int context, const char *search_path)
{
	RoleSwitch saved;

	GetUserIdAndSecContext(&saved.user, &saved.context);
	SetUserIdAndSecContext(role, saved.context | context | SECURITY_LOCAL_USERID_CHANGE);
	saved.guc_level = NewGUCNestLevel();
	set_until_leave("search_path", search_path);
	return saved;
}

/*
 * For code that the role wrote, as VACUUM runs a table's index functions: it
 * cannot change the caller's session, and the caller's search_path and
 * temporary objects cannot steer it.  Does nothing if the role is the caller.
 */
RoleSwitch
role_enter_untrusted(Oid role)
{
	if (role == GetUserId())
		return (RoleSwitch){0};
	return role_enter(role, SECURITY_RESTRICTED_OPERATION, "\"$user\", public, pg_temp");
}

void
role_leave(RoleSwitch saved)
{
	if (saved.guc_level == 0)
		return;
	AtEOXact_GUC(false, saved.guc_level);
	SetUserIdAndSecContext(saved.user, saved.context);
}
