/*
 * attempt.h
 *	  Runs code whose failure the caller means to survive.
 */
#ifndef KS_UTIL_ATTEMPT_H
#define KS_UTIL_ATTEMPT_H

extern ErrorData *attempt(void (*body)(void *arg), void *arg);
extern ErrorData *attempt_at_commit(void (*body)(void *arg), void *arg);
extern char *error_text(const ErrorData *error);
extern char *error_advice(const ErrorData *error);
extern ErrorData *error_make(int sqlstate, const char *message, const char *detail,
							 const char *hint);
extern ErrorData *error_copy(const ErrorData *error, MemoryContext context);

#endif
