/*
 * cap.c
 *	  Shares a plan's max_messages among its partitions.
 */
#include "core/cap.h"

#include <stdlib.h>

#include "core/host.h"

/* Orders two shares by a key, and then by their place in the input. */
static int
compare_keys(int64_t key_a, int64_t key_b, const CapShare *a, const CapShare *b)
{
	if (key_a != key_b)
		return key_a < key_b ? -1 : 1;
	return (a > b) - (a < b);
}

static int
by_backlog(const void *left, const void *right)
{
	const CapShare *a = *(CapShare *const *) left;
	const CapShare *b = *(CapShare *const *) right;

	return compare_keys(a->backlog, b->backlog, a, b);
}

static int
by_last_served(const void *left, const void *right)
{
	const CapShare *a = *(CapShare *const *) left;
	const CapShare *b = *(CapShare *const *) right;

	return compare_keys(a->last_served, b->last_served, a, b);
}

/*
 * Gives every partition an equal share, and divides what the small ones leave
 * among the rest.  The remainder goes to those that have waited longest: when
 * the cap is below the number of partitions, that makes them take turns,
 * although planning stores nothing.
 */
void
cap_share(CapShare *shares, int count, int64_t cap)
{
	CapShare **order = host_alloc((size_t) count, sizeof(CapShare *));
	int first = 0;

	for (int i = 0; i < count; i++)
		order[i] = &shares[i];
	qsort(order, (size_t) count, sizeof(CapShare *), by_backlog);

	for (; first < count && order[first]->backlog <= cap / (count - first); first++)
	{
		order[first]->allowed = order[first]->backlog;
		cap -= order[first]->backlog;
	}

	qsort(order + first, (size_t) (count - first), sizeof(CapShare *), by_last_served);
	for (int i = first; i < count; i++)
		order[i]->allowed = cap / (count - first) + (i - first < cap % (count - first));
	host_free(order);
}
