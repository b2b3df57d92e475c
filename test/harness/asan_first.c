/*
 * A library that starts a preloaded AddressSanitizer before any other library's constructor runs.
 *
 * Otherwise it starts at the first malloc.  In Debian's PostgreSQL that comes from within
 * bindtextdomain, whose lock the start takes again, and the server hangs.  Link with -z initfirst.
 */
#include <stdlib.h>

__attribute__((constructor)) static void
allocate_first(void)
{
	void *volatile block = malloc(1);

	free(block);
}
