/*
 * fetcher.c
 *	  The thread that reads ranges of offsets ahead of the backend.
 *
 * A range ends only on proof: a message at or past its last offset, or the
 * end of the log at or past its high watermark.  Its last offsets may well
 * hold nothing, being transaction markers, aborted records or compacted away.
 *
 * This uses librdkafka's simple consumer, which needs no consumer group and
 * so no rights on one.  The batch calls are avoided: up to 2.1 they can drop
 * one partition's messages when another is started or stopped.
 */
#include "kafka/fetcher.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHUNK_BYTES ((size_t) 64 * 1024)
#define MAX_FIELD_BYTES ((size_t) 1000 * 1000 * 1000) /* a bytea holds a little more */
#define POLL_MS 20
#define STALL_MS 2000

/* The ranges of one partition, which are read one after the other. */
typedef struct Lane
{
	rd_kafka_topic_t *topic;
	int32_t partition;
	int range; /* the one being read */
	int end;
	bool started; /* librdkafka is fetching it */
	bool ended;	  /* its range has ended, and what still comes is ignored */
} Lane;

/* What only the thread sees. */
typedef struct Pump
{
	Fetcher *fetcher;
	rd_kafka_queue_t *queue;
	Lane *lanes; /* ordered by compare_lanes */
	int nlanes;
	Lane *recent;
	FetchChunk *chunk; /* being filled */
	size_t capacity;
	int open_ranges;
	bool lanes_changed;
	bool brokers_woken;
	bool out_of_memory;
} Pump;

static int
compare_lanes(const void *left, const void *right)
{
	const Lane *a = left;
	const Lane *b = right;

	if (a->topic != b->topic)
		return (uintptr_t) a->topic < (uintptr_t) b->topic ? -1 : 1;
	return (a->partition > b->partition) - (a->partition < b->partition);
}

static void
publish(Pump *pump)
{
	Fetcher *fetcher = pump->fetcher;
	FetchChunk *chunk = pump->chunk;
	bool was_empty;

	if (chunk == NULL)
		return;
	pump->chunk = NULL;
	if (chunk->used < pump->capacity / 2)
	{
		FetchChunk *smaller = realloc(chunk, sizeof(FetchChunk) + chunk->used);

		if (smaller != NULL)
			chunk = smaller;
	}

	pthread_mutex_lock(&fetcher->lock);
	was_empty = fetcher->first == NULL;
	*(was_empty ? &fetcher->first : &fetcher->last->next) = chunk;
	fetcher->last = chunk;
	fetcher->ready_bytes += chunk->used;
	pthread_mutex_unlock(&fetcher->lock);
	if (was_empty)
		wakeup_backend();
}

/* Room for a record with fields of the given size, or NULL, which ends the fetcher. */
static FetchRecord *
add_record(Pump *pump, const Lane *lane, size_t field_bytes)
{
	size_t size = (sizeof(FetchRecord) + field_bytes + 7) & ~(size_t) 7;
	FetchRecord *record;

	if (pump->chunk != NULL && pump->chunk->used + size > pump->capacity)
		publish(pump);
	if (pump->chunk == NULL && !pump->out_of_memory)
	{
		pump->capacity = size > CHUNK_BYTES ? size : CHUNK_BYTES;
		pump->chunk = malloc(sizeof(FetchChunk) + pump->capacity);
		if (pump->chunk != NULL)
			*pump->chunk = (FetchChunk){0};
	}
	if (pump->chunk == NULL)
	{
		pump->out_of_memory = true;
		return NULL;
	}

	record = (FetchRecord *) (pump->chunk->records + pump->chunk->used);
	pump->chunk->used += size;
	*record = (FetchRecord){.size = size, .range = lane->range};
	return record;
}

static char *
put_field(char *place, const void *data, size_t length)
{
	FetchField *field = (FetchField *) place;

	if (data == NULL)
	{
		field->length = -1;
		return place + fetch_field_size(0);
	}
	field->length = (int32_t) length;
	memcpy(field->data, data, length);
	field->data[length] = '\0';
	return place + fetch_field_size(length);
}

static void
end_range(Pump *pump, Lane *lane, rd_kafka_resp_err_t error, const char *cause)
{
	size_t length = cause != NULL ? strlen(cause) : 0;
	FetchRecord *record = add_record(pump, lane, fetch_field_size(0) + fetch_field_size(length));

	if (record != NULL)
	{
		record->is_end = true;
		record->error = error;
		put_field(put_field((char *) (record + 1), NULL, 0), cause, length);
	}
	lane->ended = true;
	pump->lanes_changed = true;
	pump->open_ranges--;
}

static rd_kafka_resp_err_t
add_message(Pump *pump, const Lane *lane, const rd_kafka_message_t *message)
{
	size_t bytes = fetch_field_size(message->key_len) + fetch_field_size(message->len);
	rd_kafka_headers_t *headers = NULL;
	size_t nheaders = 0;
	const char *name;
	const void *value;
	size_t length;
	FetchRecord *record;
	char *place;

	if (pump->fetcher->with_headers)
	{
		rd_kafka_resp_err_t error = rd_kafka_message_headers(message, &headers);

		if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
			nheaders = rd_kafka_header_cnt(headers);
		else if (error != RD_KAFKA_RESP_ERR__NOENT)
			return error;
	}
	for (size_t i = 0; i < nheaders; i++)
	{
		rd_kafka_header_get_all(headers, i, &name, &value, &length);
		bytes += fetch_field_size(strlen(name)) + fetch_field_size(length);
	}
	if (bytes > MAX_FIELD_BYTES)
		return RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;

	record = add_record(pump, lane, bytes);
	if (record == NULL)
		return RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
	record->offset = message->offset;
	record->timestamp = rd_kafka_message_timestamp(message, NULL);
	record->nheaders = (int32_t) nheaders;
	place = put_field((char *) (record + 1), message->key, message->key_len);
	place = put_field(place, message->payload, message->len);
	for (size_t i = 0; i < nheaders; i++)
	{
		rd_kafka_header_get_all(headers, i, &name, &value, &length);
		place = put_field(put_field(place, name, strlen(name)), value, length);
	}
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/*
 * Before 2.2 a broker's thread that finds the queue full sleeps for up to a
 * second, and emptying the queue does not wake it.  Setting the credentials to
 * what they are is the one public call that does, without another effect.
 */
static void
wake_brokers(KafkaHandle *handle)
{
	if (!has_queue_backoff())
		rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(handle->rk, handle->sasl_username,
															 handle->sasl_password));
}

static void
on_message(rd_kafka_message_t *message, void *arg)
{
	Pump *pump = arg;
	Lane *lane = pump->recent;
	FetchRange *range;

	/* librdkafka has moved the whole queue aside before the first of these calls. */
	if (!pump->brokers_woken)
	{
		wake_brokers(pump->fetcher->call.handle);
		pump->brokers_woken = true;
	}

	if (lane == NULL || lane->topic != message->rkt || lane->partition != message->partition)
	{
		Lane key = {.topic = message->rkt, .partition = message->partition};

		lane = bsearch(&key, pump->lanes, (size_t) pump->nlanes, sizeof(Lane), compare_lanes);
		pump->recent = lane;
	}
	if (lane == NULL || lane->ended || !lane->started)
		return;

	range = &pump->fetcher->ranges[lane->range];
	if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
	{
		range->log_end = message->offset;
		if (message->offset >= range->high)
			range->position = range->high;
	}
	else if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		/* After a damaged batch librdkafka goes on with the next, so every error is final. */
		end_range(pump, lane, message->err, rd_kafka_message_errstr(message));
		return;
	}
	else if (message->offset >= range->high)
		range->position = range->high;
	else if (message->offset >= range->position)
	{
		rd_kafka_resp_err_t error = add_message(pump, lane, message);

		if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			end_range(pump, lane, error, rd_kafka_err2str(error));
			return;
		}
		range->position = message->offset + 1;
	}

	if (range->position >= range->high || range->dropped)
		end_range(pump, lane, RD_KAFKA_RESP_ERR_NO_ERROR, NULL);
}

/* Whatever librdkafka still has queued for the lane is outdated by this, and never shown. */
static void
stop_lane(Lane *lane)
{
	if (lane->started)
		rd_kafka_consume_stop(lane->topic, lane->partition);
	lane->started = false;
}

/* Moves lanes on from ranges that have ended, and starts those that have more to read. */
static void
steer_lanes(Pump *pump)
{
	pump->lanes_changed = false;
	for (int i = 0; i < pump->nlanes && !pump->fetcher->call.abandoned; i++)
	{
		Lane *lane = &pump->lanes[i];

		if (lane->ended)
		{
			stop_lane(lane);
			lane->ended = false;
			lane->range++;
		}
		if (lane->started || lane->range == lane->end)
			continue;
		if (lane->topic != NULL &&
			rd_kafka_consume_start_queue(lane->topic, lane->partition,
										 pump->fetcher->ranges[lane->range].position,
										 pump->queue) == 0)
			lane->started = true;
		else
			end_range(pump, lane, RD_KAFKA_RESP_ERR__INVALID_ARG,
					  rd_kafka_err2str(rd_kafka_last_error()));
	}
}

/*
 * Waits until the backend has used up enough.  If it stalls, as in an open
 * cursor, the lanes are stopped, or they would poll the brokers all the while.
 */
static void
wait_for_room(Pump *pump)
{
	Fetcher *fetcher = pump->fetcher;
	int64_t since = clock_ms();
	bool stopped = false;

	pthread_mutex_lock(&fetcher->lock);
	while (fetcher->ready_bytes > fetcher->ready_limit && !fetcher->call.abandoned)
	{
		struct timespec until;

		if (fetcher->last_taken_at > since)
			since = fetcher->last_taken_at;
		if (!stopped && clock_ms() - since > STALL_MS)
		{
			pthread_mutex_unlock(&fetcher->lock);
			for (int i = 0; i < pump->nlanes; i++)
				stop_lane(&pump->lanes[i]);
			stopped = pump->lanes_changed = true;
			pthread_mutex_lock(&fetcher->lock);
			continue;
		}

		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_nsec += POLL_MS * 1000000L;
		until.tv_sec += until.tv_nsec / 1000000000L;
		until.tv_nsec %= 1000000000L;
		pthread_cond_timedwait(&fetcher->taken, &fetcher->lock, &until);
	}
	pthread_mutex_unlock(&fetcher->lock);
}

static void
make_lanes(Pump *pump)
{
	Fetcher *fetcher = pump->fetcher;

	for (int i = 0; i < fetcher->nranges; i++)
	{
		FetchRange *range = &fetcher->ranges[i];

		if (i == 0 || range[-1].partition != range->partition ||
			strcmp(range[-1].topic, range->topic) != 0)
			pump->lanes[pump->nlanes++] =
				(Lane){.topic = rd_kafka_topic_new(fetcher->call.handle->rk, range->topic, NULL),
					   .partition = range->partition,
					   .range = i};
		pump->lanes[pump->nlanes - 1].end = i + 1;
	}
	qsort(pump->lanes, (size_t) pump->nlanes, sizeof(Lane), compare_lanes);
}

static void
read_lanes(Pump *pump)
{
	KafkaCall *call = &pump->fetcher->call;

	make_lanes(pump);
	while (pump->open_ranges > 0 && !pump->out_of_memory && !call->abandoned)
	{
		if (pump->lanes_changed)
			steer_lanes(pump);
		wait_for_room(pump);
		pump->brokers_woken = false;
		if (!pump->lanes_changed && !call->abandoned)
			rd_kafka_consume_callback_queue(pump->queue, POLL_MS, on_message, pump);
		publish(pump);
	}

	for (int i = 0; i < pump->nlanes; i++)
	{
		stop_lane(&pump->lanes[i]);
		if (pump->lanes[i].topic != NULL)
			rd_kafka_topic_destroy(pump->lanes[i].topic);
	}
}

/* If this returns before it has ended every range, it ran out of memory. */
static void
fetcher_run(KafkaCall *call)
{
	Fetcher *fetcher = (Fetcher *) call;
	Pump pump = {.fetcher = fetcher,
				 .queue = rd_kafka_queue_new(call->handle->rk),
				 .lanes = calloc((size_t) fetcher->nranges, sizeof(Lane)),
				 .open_ranges = fetcher->nranges,
				 .lanes_changed = true};

	if (pump.lanes != NULL)
		read_lanes(&pump);
	rd_kafka_queue_destroy(pump.queue);
	free(pump.lanes);
	call->handle->fetching = false;
}

static void
fetcher_cleanup(KafkaCall *call)
{
	Fetcher *fetcher = (Fetcher *) call;
	FetchChunk *chunk;

	while ((chunk = fetcher_take(fetcher)) != NULL)
		free(chunk);
	pthread_cond_destroy(&fetcher->taken);
	pthread_mutex_destroy(&fetcher->lock);
}

void
fetcher_init(Fetcher *fetcher)
{
	pthread_mutex_init(&fetcher->lock, NULL);
	pthread_cond_init(&fetcher->taken, NULL);
	fetcher->call.run = fetcher_run;
	fetcher->call.cleanup = fetcher_cleanup;
}

/* The oldest chunk that is ready, for the caller to free, or NULL. */
FetchChunk *
fetcher_take(Fetcher *fetcher)
{
	FetchChunk *chunk;

	pthread_mutex_lock(&fetcher->lock);
	chunk = fetcher->first;
	if (chunk != NULL)
	{
		fetcher->first = chunk->next;
		fetcher->ready_bytes -= chunk->used;
		fetcher->last_taken_at = clock_ms();
		if (fetcher->ready_bytes <= fetcher->ready_limit)
			pthread_cond_signal(&fetcher->taken);
	}
	pthread_mutex_unlock(&fetcher->lock);
	return chunk;
}
