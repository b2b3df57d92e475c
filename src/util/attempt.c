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

/* Catches every error, a cancel too. */
static ErrorData *
call_in_subtransaction(void (*body)(void *arg), void *arg)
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
	return error;
}

static ErrorData *
unless_cancel(ErrorData *error)
{
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}

/*
 * Calls the body in a subtransaction and in the caller's memory context.
 * Returns NULL if it succeeds, and its error if it was rolled back.  A cancel
 * is never caught.
 */
ErrorData *
attempt(void (*body)(void *arg), void *arg)
{
	return unless_cancel(call_in_subtransaction(body, arg));
}

typedef struct InnerCall
{
	void (*body)(void *arg);
	void *arg;
	ErrorData *error;
} InnerCall;

static void
make_inner_call(void *arg)
{
	InnerCall *call = arg;

	call->error = call_in_subtransaction(call->body, call->arg);
}

/*
 * The same, for a callback before commit.  PostgreSQL lets a subtransaction
 * begin there, but asserts that it rolls back only into a transaction that is
 * not ending.  So it gets a parent, which does not fail.
 */
ErrorData *
attempt_at_commit(void (*body)(void *arg), void *arg)
{
	InnerCall call = {body, arg};
	ErrorData *error = call_in_subtransaction(make_inner_call, &call);

	return unless_cancel(error != NULL ? error : call.error);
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

/* The same with its hint, for a reader who has to mend it. */
char *
error_advice(const ErrorData *error)
{
	char *text = error_text(error);

	if (error->hint == NULL)
		return text;
	return psprintf("%s%s %s", text, *text != '\0' && text[strlen(text) - 1] == '.' ? "" : ".",
					abridged(error->hint));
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
