/*
 * time_spelling.h
 *	  Rewrites times that PostgreSQL would refuse or misread.
 */
#ifndef KS_COMMON_TIME_SPELLING_H
#define KS_COMMON_TIME_SPELLING_H

extern char *respelled_time(const char *time);

#endif
