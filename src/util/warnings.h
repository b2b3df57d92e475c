/*
 * warnings.h
 *	  Keeps a warning about messages from being given for each of them.
 */
#ifndef KS_UTIL_WARNINGS_H
#define KS_UTIL_WARNINGS_H

typedef struct Warnings Warnings;

extern Warnings *warnings_create(void);
extern bool warnings_first(Warnings *warnings, const char *subject);

#endif
