/*
 * testing.h
 *	  What every test program includes: cmocka, a host for src/core, and random numbers.
 */
#ifndef KS_TEST_TESTING_H
#define KS_TEST_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/host.h"

/* The programs run in test/unit. */
#define DATA_DIR "../data/"

#define lengthof(array) ((int) (sizeof(array) / sizeof((array)[0])))

/* Defines a test case, and lists it.  Each starts from the seed, and its memory is freed. */
#define TEST(name) static void name(void **state __attribute__((unused)))
#define CASE(name) cmocka_unit_test_setup_teardown(name, test_begin, test_end)

#define assert_at_most(value, limit) check_at_most((value), (limit), #value, __FILE__, __LINE__)
#define assert_close(value, expected) check_close((value), (expected), #value, __FILE__, __LINE__)

extern int test_begin(void **state);
extern int test_end(void **state);
extern void check_at_most(double value, double limit, const char *what, const char *file, int line);
extern void check_close(double value, double expected, const char *what, const char *file,
						int line);

/* host.c */
extern int64_t host_interrupt_checks; /* calls of host_check_interrupts() */
extern size_t host_bytes_allocated;	  /* in all, whether freed or not */
extern int host_live_blocks(void);
extern void host_reset(void);

/* random.c */
extern void random_restart(void);
extern int64_t random_between(int64_t low, int64_t high);
extern int random_below(int count);
extern bool random_chance(double probability);
extern double random_real(double low, double high);
extern double random_scale(double low, double high);

#endif
