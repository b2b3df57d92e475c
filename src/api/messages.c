/*
 * messages.c
 *	  The SQL functions that return messages: read, read_range and consume.
 *
 * In FROM, PostgreSQL stores a function's whole result before it uses a row, so
 * there the rows go straight into its store.  In a select list they stream.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "api/calls.h"
#include "common/topics.h"
#include "common/words.h"
#include "engine/dispatch.h"
#include "engine/stream.h"

PG_FUNCTION_INFO_V1(ks_read);
PG_FUNCTION_INFO_V1(ks_read_range);
PG_FUNCTION_INFO_V1(ks_consume);

typedef Stream *(*StreamOpener)(FunctionCallInfo fcinfo);

typedef struct MessageRows
{
	Stream *stream;
	MemoryContext context;
	Datum no_headers;
	const char *topic; /* of the last row, and its datum */
	Datum topic_text;
} MessageRows;

static MessageRows *
open_rows(FunctionCallInfo fcinfo, StreamOpener open)
{
	MessageRows *rows = palloc0(sizeof(MessageRows));

	rows->context = CurrentMemoryContext;
	rows->no_headers = PointerGetDatum(construct_empty_array(message_header_type()));
	rows->stream = open(fcinfo);
	return rows;
}

static inline bool
next_row(MessageRows *rows, Row *row)
{
	Message message;

	if (!stream_next(rows->stream, &message))
		return false;
	if (rows->topic != message.topic)
	{
		MemoryContext caller = MemoryContextSwitchTo(rows->context);

		if (rows->topic != NULL)
			pfree(DatumGetPointer(rows->topic_text));
		rows->topic = message.topic;
		rows->topic_text = CStringGetTextDatum(message.topic);
		MemoryContextSwitchTo(caller);
	}
	message_to_row(&message, rows->topic_text,
				   message.nheaders > 0 ? message_headers(&message) : rows->no_headers, row);
	return true;
}

static Datum
store_messages(FunctionCallInfo fcinfo, StreamOpener open)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "kafka_source read", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(context, "kafka_source message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ResultSet result = result_begin(fcinfo);
	MessageRows *rows = open_rows(fcinfo, open);
	Row row;

	MemoryContextSwitchTo(scratch);
	while (next_row(rows, &row))
	{
		result_add(result, &row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return (Datum) 0;
}

static Datum
return_messages(FunctionCallInfo fcinfo, StreamOpener open)
{
	ReturnSetInfo *info = (ReturnSetInfo *) fcinfo->resultinfo;
	FuncCallContext *call;
	Row row;

	if (info != NULL && IsA(info, ReturnSetInfo) &&
		(info->allowedModes & SFRM_Materialize_Preferred))
		return store_messages(fcinfo, open);

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		if (get_call_result_type(fcinfo, NULL, &call->tuple_desc) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "return type must be a row type");
		call->user_fctx = open_rows(fcinfo, open);
		MemoryContextSwitchTo(caller);
	}
	call = SRF_PERCALL_SETUP();
	if (!next_row(call->user_fctx, &row))
		SRF_RETURN_DONE(call);
	SRF_RETURN_NEXT(call,
					HeapTupleGetDatum(heap_form_tuple(call->tuple_desc, row.values, row.nulls)));
}

static Stream *
open_units(FunctionCallInfo fcinfo)
{
	return stream_units(units_argument(fcinfo, UNITS_TO_READ));
}

static Stream *
open_range(FunctionCallInfo fcinfo)
{
	const char *server = text_argument(fcinfo, 0, "server");
	const char *topic = trimmed(text_argument(fcinfo, 1, "topic"));

	require_argument(fcinfo, 2, "partition");
	require_argument(fcinfo, 3, "low");
	require_argument(fcinfo, 4, "high");
	check_at_least(PG_GETARG_INT32(2), 0, "partition");
	check_at_least(PG_GETARG_INT64(3), 0, "low");
	check_at_least(PG_GETARG_INT64(4), PG_GETARG_INT64(3), "high");
	if (!is_topic_name(topic))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid topic name \"%s\"", topic),
				errhint("read_range takes the name of one topic, not a pattern."));
	return stream_range(server, topic, PG_GETARG_INT32(2),
						(OffsetRange){PG_GETARG_INT64(3), PG_GETARG_INT64(4)});
}

static Stream *
open_taken(FunctionCallInfo fcinfo)
{
	Job *job = job_to_change(fcinfo, JOB_LOCK_PLAN);

	return stream_units(take_units(job, max_messages_argument(fcinfo, job)));
}

Datum
ks_read(PG_FUNCTION_ARGS)
{
	return return_messages(fcinfo, open_units);
}

Datum
ks_read_range(PG_FUNCTION_ARGS)
{
	return return_messages(fcinfo, open_range);
}

Datum
ks_consume(PG_FUNCTION_ARGS)
{
	return return_messages(fcinfo, open_taken);
}
