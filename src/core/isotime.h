/*
 * isotime.h
 *	  A shortcut for the commonest spelling of a time in JSON.
 */
#ifndef KS_CORE_ISOTIME_H
#define KS_CORE_ISOTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern bool iso_time_parse(const char *text, size_t length, int64_t *unix_microseconds);

#endif
