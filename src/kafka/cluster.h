/*
 * cluster.h
 *	  A cluster's brokers, topics and partitions.
 */
#ifndef KS_KAFKA_CLUSTER_H
#define KS_KAFKA_CLUSTER_H

#include "kafka/kafka.h"

extern KafkaCluster *kafka_describe(KafkaClient *client, List *names);
extern KafkaTopic *kafka_topic(const KafkaCluster *cluster, const char *name);
extern KafkaPartition *kafka_partition(const KafkaTopic *topic, int32 id);

/* The two halves of kafka_describe, for the files of this directory. */
extern struct MetadataCall *describe_begin(KafkaClient *client, List *names);
extern KafkaCluster *describe_end(KafkaClient *client, struct MetadataCall *call, List *names,
								  int64 started_at);

#endif
