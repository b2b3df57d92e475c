/*
 * words.h
 *	  Helpers for text that comes from users or from Kafka.
 */
#ifndef KS_COMMON_WORDS_H
#define KS_COMMON_WORDS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

extern char *trimmed(const char *word);
extern char *folded(const char *word);
extern bool parse_int64(const char *word, int64 *value);
extern const char *parse_time(const char *word, TimestampTz *time);
extern char *printable(const char *bytes);
extern List *words_from_array(Datum array);
extern bool words_contain(List *words, const char *word);
extern char *joined(List *words);
extern const char *nearest_word(const char *word, List *candidates);
extern int errhint_nearest(const char *word, List *candidates, const char *otherwise);

#endif
