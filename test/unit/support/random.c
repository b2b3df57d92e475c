/*
 * random.c
 *	  Random numbers that repeat for a seed, on any machine (SplitMix64).
 */
#include "testing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_SEED 1

static uint64_t position;

/* Starts over from the seed in TEST_SEED, which the first call prints. */
void
random_restart(void)
{
	static bool printed;
	const char *text = getenv("TEST_SEED");

	position = DEFAULT_SEED;
	if (text != NULL && *text != '\0')
	{
		char *end;

		position = strtoull(text, &end, 10);
		if (*end != '\0')
		{
			fprintf(stderr, "TEST_SEED must be a whole number, not \"%s\"\n", text);
			exit(EXIT_FAILURE);
		}
	}
	if (!printed)
		print_message("# TEST_SEED=%" PRIu64 "\n", position);
	printed = true;
}

static uint64_t
random_bits(void)
{
	uint64_t bits = position += UINT64_C(0x9E3779B97F4A7C15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
	return bits ^ (bits >> 31);
}

/* From low to high, both included. */
int64_t
random_between(int64_t low, int64_t high)
{
	return low + (int64_t) (random_bits() % ((uint64_t) (high - low) + 1));
}

int
random_below(int count)
{
	return (int) random_between(0, count - 1);
}

bool
random_chance(double probability)
{
	return random_real(0, 1) < probability;
}

double
random_real(double low, double high)
{
	return low + (high - low) * ldexp((double) (random_bits() >> 11), -53);
}

/* Between two positive numbers, with every order of magnitude as likely. */
double
random_scale(double low, double high)
{
	return exp(random_real(log(low), log(high)));
}
