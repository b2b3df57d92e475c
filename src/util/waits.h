/*
 * waits.h
 *	  What every long wait does, now and then.
 */
#ifndef KS_UTIL_WAITS_H
#define KS_UTIL_WAITS_H

/* Set by a process that must look out for more than signals.  It may raise an error. */
extern void (*while_waiting)(void);

extern void waits_check(void);

#endif
