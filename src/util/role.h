/*
 * role.h
 *	  Runs code as another role.
 *
 * After an error, the abort of the (sub)transaction switches back.
 */
#ifndef KS_UTIL_ROLE_H
#define KS_UTIL_ROLE_H

typedef struct RoleSwitch
{
	Oid user;
	int context;
	int guc_level; /* 0 if nothing was switched */
} RoleSwitch;

extern RoleSwitch role_enter(Oid role, int context, const char *search_path);
extern RoleSwitch role_enter_untrusted(Oid role);
extern void role_leave(RoleSwitch saved);
extern void set_until_leave(const char *name, const char *value);

#endif
