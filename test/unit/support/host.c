/*
 * host.c
 *	  The host that src/core runs in under test.
 *
 * Like a memory context, it frees whatever is left when it is reset.  Each
 * block is an allocation of its own, so that the sanitizer guards both ends.
 */
#include "testing.h"

#include <stdlib.h>

int64_t host_interrupt_checks;
size_t host_bytes_allocated;

static void **blocks;
static int nblocks;
static int max_blocks;

void *
host_alloc(size_t count, size_t size)
{
	void *block = count > 0 ? calloc(count, size) : malloc(1);

	if (nblocks == max_blocks)
	{
		max_blocks = 2 * max_blocks + 64;
		blocks = realloc(blocks, (size_t) max_blocks * sizeof(void *));
	}
	if (block == NULL || blocks == NULL)
		abort();
	host_bytes_allocated += count * size;
	return blocks[nblocks++] = block;
}

void
host_free(void *pointer)
{
	for (int i = nblocks - 1; i >= 0; i--)
	{
		if (blocks[i] == pointer)
		{
			blocks[i] = blocks[--nblocks];
			free(pointer);
			return;
		}
	}
	fail_msg("%p is not a live block of host_alloc", pointer);
}

void
host_check_interrupts(void)
{
	host_interrupt_checks++;
}

int
host_live_blocks(void)
{
	return nblocks;
}

void
host_reset(void)
{
	while (nblocks > 0)
		free(blocks[--nblocks]);
	host_interrupt_checks = 0;
	host_bytes_allocated = 0;
}
