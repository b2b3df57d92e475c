/*
 * kafka.h
 *	  A client, and a cluster as the rest of the extension sees it.
 *
 * Every wait in this directory can be cancelled, and ends after the client's
 * timeout without progress.  All text that comes from Kafka is made printable.
 */
#ifndef KS_KAFKA_KAFKA_H
#define KS_KAFKA_KAFKA_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "core/ranges.h"

/* All that a client needs from the catalogs, since a follower opens some between transactions. */
typedef struct KafkaConfig
{
	const char *server;
	Oid serverid;
	uint32 server_hash; /* by which invalidations name the server */
	const char *user;
	Oid userid;
	List *options; /* of DefElem: the server's, then the user mapping's */
	int timeout_ms;
	int fetch_memory_kb;
	const char *only_broker;	/* if set, replaces bootstrap_servers */
	const char *consumer_group; /* if set, the group.id; the group is never joined */
	bool follows;				/* its fetches wait for new messages, so it serves nothing else */
} KafkaConfig;

/*
 * A connection to a cluster.  It belongs to the memory context that it was
 * opened in, and goes back to the cache with that context at the latest.
 */
typedef struct KafkaClient KafkaClient;

/* At which librdkafka's own complaints are logged. */
extern int kafka_log_level;

extern KafkaClient *kafka_open(const KafkaConfig *config);
extern void kafka_close(KafkaClient *client);

typedef struct KafkaPartition
{
	struct KafkaTopic *topic;
	int32 id;
	int32 leader_id;		 /* -1 for none */
	const char *leader_host; /* host:port, or NULL */
	OffsetRange log;		 /* after kafka_find_offsets */
	int64 found;			 /* the offset for a time or of a group, or NO_OFFSET */
	int64 waiting;			 /* after kafka_find_waiting: offsets behind an open transaction */
	const char *error;		 /* why its offsets are not known */
} KafkaPartition;

typedef struct KafkaTopic
{
	const char *name;
	const char *identity; /* after kafka_identify: "cluster id:topic id", either may be empty */
	const char *error;	  /* why it cannot be used */
	KafkaPartition *partitions; /* ordered by id */
	int npartitions;
	bool cleanup_known; /* see kafka_never_compacted */
	bool never_compacted;
} KafkaTopic;

typedef struct KafkaBroker
{
	int32 id;
	const char *address;
} KafkaBroker;

typedef struct KafkaCluster
{
	const char *id;
	KafkaBroker *brokers; /* ordered by id */
	int nbrokers;
	int32 responsive_broker; /* the one that gave this description, or -1 */
	KafkaTopic *topics;		 /* ordered by name; only those that exist */
	int ntopics;
} KafkaCluster;

#endif
