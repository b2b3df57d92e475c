/*
 * attempt.c
 *	  Runs code whose failure the caller means to survive.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "util/attempt.h"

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

/* An error's message and detail on one line, for a column that stores it. */
char *
error_text(const ErrorData *error)
{
	if (error->detail == NULL)
		return pstrdup(error->message);
	return psprintf("%s: %s", error->message, error->detail);
}

/* An error to raise later, with ThrowErrorData.  The texts are copied; only the first is needed. */
ErrorData *
error_make(int sqlstate, const char *message, const char *detail, const char *hint)
{
	ErrorData *error = palloc0(sizeof(ErrorData));

	error->elevel = ERROR;
	error->sqlerrcode = sqlstate;
	error->message = pstrdup(message);
	error->detail = detail != NULL ? pstrdup(detail) : NULL;
	error->hint = hint != NULL ? pstrdup(hint) : NULL;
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
