/*
 * fetcher.h
 *	  The thread that reads ranges of offsets ahead of the backend.
 *
 * It hands over flat chunks of records, so that the backend pays for none of
 * librdkafka's locks and allocations per message.
 */
#ifndef KS_KAFKA_FETCHER_H
#define KS_KAFKA_FETCHER_H

#include <pthread.h>

#include "kafka/threads.h"

typedef struct FetchRange
{
	const char *topic;
	int32_t partition;
	int64_t position; /* the thread's: the next offset that it wants */
	int64_t high;
	atomic_bool dropped;	 /* the backend wants no more of it */
	_Atomic int64_t log_end; /* where Kafka last said that the log ends, or -1 */
} FetchRange;

/*
 * A message, or the end of a range.  Fields follow it: the key and the value,
 * then each header's name and value.  An end that is a failure has the cause
 * as its value.
 */
typedef struct FetchRecord
{
	size_t size; /* up to the next record */
	int32_t range;
	int32_t nheaders;
	bool is_end;
	rd_kafka_resp_err_t error;
	int64_t offset;
	int64_t timestamp; /* milliseconds, or -1 */
} FetchRecord;

/* Bytes and a NUL.  The length has the size and place of a varlena's header. */
typedef struct FetchField
{
	int32_t length; /* -1 for null */
	char data[];
} FetchField;

static inline size_t
fetch_field_size(size_t length)
{
	return (sizeof(FetchField) + length + sizeof(int32_t)) & ~(sizeof(int32_t) - 1);
}

typedef struct FetchChunk
{
	struct FetchChunk *next;
	size_t used;
	char records[];
} FetchChunk;

typedef struct Fetcher
{
	KafkaCall call;
	FetchRange *ranges; /* none empty; ordered by topic and partition */
	int nranges;
	bool with_headers;
	size_t ready_limit; /* fetching waits while more bytes than this are ready */

	pthread_mutex_t lock; /* covers the fields below */
	pthread_cond_t taken;
	FetchChunk *first;
	FetchChunk *last;
	size_t ready_bytes;
	int64_t last_taken_at;
} Fetcher;

extern void fetcher_init(Fetcher *fetcher);
extern FetchChunk *fetcher_take(Fetcher *fetcher);

#endif
