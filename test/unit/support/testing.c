/*
 * testing.c
 *	  The fixture of every test case, and assertions on doubles.
 */
#include "testing.h"

#include <math.h>

int
test_begin(void **state)
{
	(void) state;
	random_restart();
	return 0;
}

int
test_end(void **state)
{
	(void) state;
	host_reset();
	return 0;
}

void
check_at_most(double value, double limit, const char *what, const char *file, int line)
{
	if (value <= limit)
		return;
	print_error("# %s is %.17g, which is above %.17g\n", what, value, limit);
	_fail(file, line);
}

/* Equal but for rounding. */
void
check_close(double value, double expected, const char *what, const char *file, int line)
{
	if (fabs(value - expected) <= fabs(expected) * 1e-12)
		return;
	print_error("# %s is %.17g, not %.17g\n", what, value, expected);
	_fail(file, line);
}
