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

typedef struct Load
{
	const Job *job;
	Units units;
	UnitOutcome **outcomes;
	bool by_message;
	MemoryContext caller;
	MemoryContext context;
	MemoryContext batch_context;

	ReadRange *ranges; /* like the next three, one for each unit */
	bool *stopped;
	int *topic_of;			 /* the first unit of its topic */
	TopicLoad **topic_loads; /* under a topic's first unit, from its first message on */
	KafkaReader *reader;

	int unreleased; /* messages taken since the reader was last released */
	int count;		/* of the messages in the batch, which are of one topic */
	Message messages[MAX_BATCH_MESSAGES];
	Verdict verdicts[MAX_BATCH_MESSAGES];
} Load;

/* Ends a unit short, and leaves the partition's later units undone so that order is kept. */
static void
stop_partition(Load *load, int index, int64 position, const ErrorData *error)
{
	const WorkUnit *units = load->units.items;

	if (load->stopped[index])
		return;
	load->outcomes[index]->position = position;
	load->outcomes[index]->error = error_copy(error, load->caller);
	for (int i = index; i < load->units.count && same_partition(&units[i], &units[index]); i++)
	{
		load->stopped[i] = true;
		reader_drop(load->reader, i);
	}
}

static void
count_message(Load *load, const TopicLoad *topic_load, const Message *message,
			  const Verdict *verdict)
{
	UnitOutcome *outcome = load->outcomes[message->range];

	if (verdict->kind == VERDICT_NOT_TRIED)
		return;
	if (verdict->kind == VERDICT_REJECTED &&
		topic_load->options.on_bad_message == BAD_MESSAGE_ERROR)
	{
		stop_partition(load, message->range, message->offset,
					   rejection_error(load->job, message, verdict));
		return;
	}
	outcome->amounts.messages++;
	outcome->amounts.bytes += part_length(message->key) + part_length(message->value);
	outcome->dead_letters += verdict->kind == VERDICT_REJECTED;
	outcome->tombstones += verdict->kind != VERDICT_REJECTED && verdict->is_delete;
}

static void
load_batch(Load *load)
{
	TopicLoad **topic_load;

	if (load->count == 0)
		return;
	topic_load = &load->topic_loads[load->topic_of[load->messages[0].range]];
	if (*topic_load == NULL)
	{
		MemoryContextSwitchTo(load->context);
		*topic_load = topic_load_open(load->job, load->messages[0].topic, load->by_message, false);
		MemoryContextSwitchTo(load->batch_context);
	}

	topic_load_batch(*topic_load, load->messages, load->count, load->verdicts);
	for (int i = 0; i < load->count; i++)
	{
		const Message *message = &load->messages[i];

		count_message(load, *topic_load, message, &load->verdicts[i]);

		/* Only the last of a run is hashed. */
		if (!load->stopped[message->range] && load->verdicts[i].kind != VERDICT_NOT_TRIED &&
			(i + 1 == load->count || message[1].range != message->range ||
			 load->verdicts[i + 1].kind == VERDICT_REJECTED))
			load->outcomes[message->range]->sighting.last = message_witness(message);
	}
	load->count = 0;
}

static void
pump_messages(Load *load)
{
	ReadResult result;
	Message message;

	while ((result = reader_next(load->reader, &message)) != READ_END)
	{
		const ReadRange *range = &load->ranges[message.range];

		if (result == READ_FAILURE)
		{
			load_batch(load);
			stop_partition(load, message.range, range->position, range->error);
			continue;
		}

		if (message.headers_lost)
		{
			load_batch(load);
			stop_partition(load, message.range, message.offset, message_headers_error(&message));
			continue;
		}

		if (load->count > 0 &&
			load->topic_of[message.range] != load->topic_of[load->messages[0].range])
			load_batch(load);
		load->messages[load->count++] = message;
		load->unreleased++;

		if (load->unreleased == MAX_BATCH_MESSAGES ||
			reader_held_bytes(load->reader) >= MAX_BATCH_BYTES)
		{
			load_batch(load);
			reader_release(load->reader);
			MemoryContextReset(load->batch_context);
			load->unreleased = 0;
		}
	}
	load_batch(load);
}

/*
 * Loads sorted units as far as each can go, and fills in their outcomes, whose
 * positions start at their low watermarks.  Without "by_message", a message that
 * fails only when it is written raises its error.  Needs a subtransaction,
 * whose abort ends the read.
 */
void
load_into_tables(const Job *job, Units units, UnitOutcome **outcomes, bool by_message)
{
	MemoryContext context =
		AllocSetContextCreate(CurTransactionContext, "kafka_source load", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Load *load = palloc0(sizeof(Load));
	KafkaClient *client = connect_job(job);
	bool with_headers = false;

	load->job = job;
	load->units = units;
	load->outcomes = outcomes;
	load->by_message = by_message;
	load->caller = caller;
	load->context = context;
	load->batch_context =
		AllocSetContextCreate(context, "kafka_source batch", ALLOCSET_DEFAULT_SIZES);
	load->ranges = ranges_of_units(units);
	load->stopped = palloc0(units.count * sizeof(bool));
	load->topic_loads = palloc0(units.count * sizeof(TopicLoad *));
	load->topic_of = palloc(units.count * sizeof(int));
	for (int i = 0; i < units.count; i++)
	{
		bool same_topic = i > 0 && strcmp(units.items[i].topic, units.items[i - 1].topic) == 0;

		load->topic_of[i] = same_topic ? load->topic_of[i - 1] : i;
		if (!same_topic && !with_headers)
			with_headers = topic_wants_headers(job, units.items[i].topic);
		outcomes[i]->amounts.messages = outcomes[i]->amounts.bytes = 0;
	}

	load->reader = reader_open(client, load->ranges, units.count, with_headers);
	MemoryContextSwitchTo(load->batch_context);
	pump_messages(load);

	for (int i = 0; i < units.count; i++)
	{
		if (!load->stopped[i])
			outcomes[i]->position = load->ranges[i].position;
		outcomes[i]->sighting = range_sighting(&load->ranges[i], outcomes[i]->sighting.last);
		if (load->topic_loads[i] != NULL)
			loader_close(load->topic_loads[i]->loader);
	}
	kafka_close(client);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
