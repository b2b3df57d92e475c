/*
 * host.h
 *	  What src/core needs from the program that it is linked into.
 *
 * The extension supplies these with palloc and CHECK_FOR_INTERRUPTS, and the
 * unit tests with malloc.  Any of them may leave by longjmp, so core code
 * holds nothing but memory from host_alloc.
 */
#ifndef KS_CORE_HOST_H
#define KS_CORE_HOST_H

#include <stddef.h>

/* Zeroed memory for count items; never NULL, even for none. */
extern void *host_alloc(size_t count, size_t size);
extern void host_free(void *pointer);

/* Long loops call this at least every few milliseconds of work. */
extern void host_check_interrupts(void);

#endif
