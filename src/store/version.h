/*
 * version.h
 *	  Whether the SQL objects of this database belong to this library.
 */
#ifndef KS_STORE_VERSION_H
#define KS_STORE_VERSION_H

extern bool version_is_current(void);
extern void version_require_current(void);

#endif
