/*
 * attempt.c
 *	  Runs code whose failure the caller means to survive.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/resowner.h"

#include "util/attempt.h"

#define MAX_TEXT_BYTES 1000

/*
 * Calls the body in a subtransaction and in the caller's memory context.
 * Returns NULL if it succeeds, and its error if it was rolled back.  A cancel
 * is never caught.
 */
ErrorData *
attempt(void (*body)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		body(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

/* An error may quote a value of any size.  Its cause is at one end or the other, so both stay. */
static char *
abridged(const char *text)
{
	int length = (int) strlen(text);
	int tail;

	if (length <= MAX_TEXT_BYTES)
		return pstrdup(text);
	tail = pg_mbcliplen(text, length, length - MAX_TEXT_BYTES / 4);
	return psprintf("%.*s ... %s", pg_mbcliplen(text, length, MAX_TEXT_BYTES / 2), text,
					text + tail);
}

/* An error's message and detail on one line, for a column that stores it. */
char *
error_text(const ErrorData *error)
{
	if (error->detail == NULL)
		return abridged(error->message);
	return psprintf("%s: %s", abridged(error->message), abridged(error->detail));
}

/* An error to raise later, with ThrowErrorData.  The texts are abridged; only the first is needed.
 */
ErrorData *
error_make(int sqlstate, const char *message, const char *detail, const char *hint)
{
	ErrorData *error = palloc0(sizeof(ErrorData));

	error->elevel = ERROR;
	error->sqlerrcode = sqlstate;
	error->message = abridged(message);
	error->detail = detail != NULL ? abridged(detail) : NULL;
	error->hint = hint != NULL ? abridged(hint) : NULL;
	error->filename = __FILE__;
	error->funcname = __func__;
	return error;
}

ErrorData *
error_copy(const ErrorData *error, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	ErrorData *copy = error_make(error->sqlerrcode, error->message, error->detail, error->hint);

	MemoryContextSwitchTo(caller);
	return copy;
}
