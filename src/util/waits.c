/*
 * waits.c
 *	  What every long wait does, now and then.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "util/waits.h"

void (*while_waiting)(void);

void
waits_check(void)
{
	CHECK_FOR_INTERRUPTS();
	if (while_waiting != NULL)
		while_waiting();
}
