/*
 * requests.h
 *	  The questions that threads put to Kafka.
 */
#ifndef KS_KAFKA_REQUESTS_H
#define KS_KAFKA_REQUESTS_H

#include "kafka/threads.h"

/* Each name costs a round trip, so beyond this many it is cheaper to ask for all topics. */
#define MAX_NAMED_TOPICS 3

typedef struct MetadataCall
{
	KafkaCall call;
	const char *names[MAX_NAMED_TOPICS];
	int nnames; /* 0 asks for all topics */

	rd_kafka_resp_err_t error;
	const rd_kafka_metadata_t *answers[MAX_NAMED_TOPICS]; /* one per name, or just one */
	char cluster_id[128];
} MetadataCall;

extern void metadata_run(KafkaCall *call);
extern void metadata_cleanup(KafkaCall *call);

typedef struct OffsetQuestion
{
	const char *topic;
	int32_t partition;
	rd_kafka_resp_err_t error;
	int64_t offset; /* goes in as a time, or as a logical offset */
} OffsetQuestion;

/* Lists go out in pieces, because librdkafka takes time quadratic in their length. */
#define OFFSETS_PER_REQUEST 250

/* Questions for one leader.  Any number of threads may share the work. */
typedef struct OffsetsCall
{
	KafkaCall call;
	OffsetQuestion *questions; /* "rounds" lists in a row, each of all partitions */
	int npartitions;
	int rounds;
	atomic_int next_request;
	atomic_int leader_error; /* the leader does not answer, so no more is asked */
} OffsetsCall;

static inline int
offsets_requests_per_round(const OffsetsCall *call)
{
	return (call->npartitions + OFFSETS_PER_REQUEST - 1) / OFFSETS_PER_REQUEST;
}

extern bool is_connection_error(rd_kafka_resp_err_t error);
extern void offsets_run(KafkaCall *call);

/* A request of the admin API: set "op", and the fields that it needs. */
typedef struct AdminCall
{
	KafkaCall call;
	rd_kafka_admin_op_t op;
	const char *consumer_group;
	rd_kafka_topic_partition_list_t *offsets; /* to commit */
	const char **topics;
	int ntopics;
	int32_t *brokers; /* to ask in turn; without any, the group's coordinator is asked */
	int nbrokers;

	rd_kafka_event_t *result; /* NULL if there was no answer in time */
	bool left_open;			  /* a repeat of the request still waits for the coordinator */
} AdminCall;

extern void admin_run(KafkaCall *call);
extern void admin_cleanup(KafkaCall *call);

#endif
