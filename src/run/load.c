/*
 * load.c
 *	  Reads work units from Kafka into their topics' tables.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/stream.h"
#include "run/letters.h"
#include "run/load.h"
#include "store/connect.h"
#include "util/attempt.h"

/* A batch of large messages is written before it is full. */
#define MAX_BATCH_BYTES ((size_t) 1024 * 1024)

typedef struct Transfer
{
	const Job *job;
	Units units;
	UnitOutcome **outcomes;
	bool careful;
	MemoryContext caller;
	MemoryContext context;
	MemoryContext batch_context;

	ReadRange *ranges; /* like the next three, one for each unit */
	bool *stopped;
	int *topic_of; /* the first unit of its topic */
	Sink **sinks;  /* under a topic's first unit, from its first message on */
	KafkaReader *reader;

	int unreleased; /* messages taken since the reader was last released */
	int count;		/* of the messages in the batch, which are of one topic */
	Message messages[MAX_BATCH_MESSAGES];
	Verdict verdicts[MAX_BATCH_MESSAGES];
} Transfer;

/* Ends a unit short, and leaves the partition's later units undone so that order is kept. */
static void
stop_partition(Transfer *transfer, int index, int64 position, const ErrorData *error)
{
	const WorkUnit *units = transfer->units.items;

	if (transfer->stopped[index])
		return;
	transfer->outcomes[index]->position = position;
	transfer->outcomes[index]->error = error_copy(error, transfer->caller);
	for (int i = index; i < transfer->units.count && same_partition(&units[i], &units[index]); i++)
	{
		transfer->stopped[i] = true;
		reader_drop(transfer->reader, i);
	}
}

static void
count_message(Transfer *transfer, const Sink *sink, const Message *message, const Verdict *verdict)
{
	UnitOutcome *outcome = transfer->outcomes[message->range];

	if (verdict->fate == FATE_NOT_TRIED)
		return;
	if (verdict->fate == FATE_REJECTED && sink->options.on_bad_message == BAD_MESSAGE_ERROR)
	{
		stop_partition(transfer, message->range, message->offset,
					   rejection_error(transfer->job, message, verdict));
		return;
	}
	outcome->amounts.messages++;
	outcome->amounts.bytes += part_length(message->key) + part_length(message->value);
	outcome->dead_letters += verdict->fate == FATE_REJECTED;
	outcome->tombstones += verdict->fate != FATE_REJECTED && message->value == NULL;
}

static void
load_batch(Transfer *transfer)
{
	Sink **sink;

	if (transfer->count == 0)
		return;
	sink = &transfer->sinks[transfer->topic_of[transfer->messages[0].range]];
	if (*sink == NULL)
	{
		MemoryContextSwitchTo(transfer->context);
		*sink = sink_open(transfer->job, transfer->messages[0].topic, transfer->careful, false);
		MemoryContextSwitchTo(transfer->batch_context);
	}

	sink_load(*sink, transfer->messages, transfer->count, transfer->verdicts);
	for (int i = 0; i < transfer->count; i++)
		count_message(transfer, *sink, &transfer->messages[i], &transfer->verdicts[i]);
	transfer->count = 0;
}

static void
pump_messages(Transfer *transfer)
{
	ReadResult result;
	Message message;

	while ((result = reader_next(transfer->reader, &message)) != READ_END)
	{
		const ReadRange *range = &transfer->ranges[message.range];

		if (result == READ_FAILURE)
		{
			load_batch(transfer);
			stop_partition(transfer, message.range, range->position, range->error);
			continue;
		}

		if (transfer->count > 0 &&
			transfer->topic_of[message.range] != transfer->topic_of[transfer->messages[0].range])
			load_batch(transfer);
		transfer->messages[transfer->count++] = message;
		transfer->unreleased++;

		if (transfer->unreleased == MAX_BATCH_MESSAGES ||
			reader_held_bytes(transfer->reader) >= MAX_BATCH_BYTES)
		{
			load_batch(transfer);
			reader_release(transfer->reader);
			MemoryContextReset(transfer->batch_context);
			transfer->unreleased = 0;
		}
	}
	load_batch(transfer);
}

/*
 * Loads sorted units as far as each can go, and fills in their outcomes, whose
 * positions start at their low watermarks.  Without "careful", a message that
 * fails only when it is written raises its error.  Needs a subtransaction,
 * whose abort ends the read.
 */
void
transfer_to_tables(const Job *job, Units units, UnitOutcome **outcomes, bool careful)
{
	MemoryContext context = AllocSetContextCreate(CurTransactionContext, "kafka_source transfer",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Transfer *transfer = palloc0(sizeof(Transfer));
	KafkaClient *client = connect_job(job);
	bool with_headers = false;

	transfer->job = job;
	transfer->units = units;
	transfer->outcomes = outcomes;
	transfer->careful = careful;
	transfer->caller = caller;
	transfer->context = context;
	transfer->batch_context =
		AllocSetContextCreate(context, "kafka_source batch", ALLOCSET_DEFAULT_SIZES);
	transfer->ranges = ranges_of_units(units);
	transfer->stopped = palloc0(units.count * sizeof(bool));
	transfer->sinks = palloc0(units.count * sizeof(Sink *));
	transfer->topic_of = palloc(units.count * sizeof(int));
	for (int i = 0; i < units.count; i++)
	{
		bool same_topic = i > 0 && strcmp(units.items[i].topic, units.items[i - 1].topic) == 0;

		transfer->topic_of[i] = same_topic ? transfer->topic_of[i - 1] : i;
		if (!same_topic && !with_headers)
			with_headers = sink_wants_headers(job, units.items[i].topic);
		outcomes[i]->amounts.messages = outcomes[i]->amounts.bytes = 0;
	}

	transfer->reader = reader_open(client, transfer->ranges, units.count, with_headers);
	MemoryContextSwitchTo(transfer->batch_context);
	pump_messages(transfer);

	for (int i = 0; i < units.count; i++)
	{
		if (!transfer->stopped[i])
			outcomes[i]->position = transfer->ranges[i].position;
		if (transfer->sinks[i] != NULL)
			loader_close(transfer->sinks[i]->loader);
	}
	kafka_close(client);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
