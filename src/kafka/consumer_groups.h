/*
 * consumer_groups.h
 *	  Reads and writes the offsets of consumer groups, without joining them.
 */
#ifndef KS_KAFKA_CONSUMER_GROUPS_H
#define KS_KAFKA_CONSUMER_GROUPS_H

#include "kafka/kafka.h"

typedef struct KafkaCommit KafkaCommit;

extern int kafka_find_consumer_group(KafkaClient *client, const KafkaCluster *cluster,
									 const char *consumer_group);
extern KafkaCommit *kafka_commit_prepare(KafkaClient *client, const char *consumer_group);
extern void kafka_commit_add(KafkaCommit *commit, const char *topic, int32 partition, int64 offset);
extern bool kafka_commit_start(KafkaCommit *commit);
extern bool kafka_commit_is_answered(const KafkaCommit *commit);
extern const char *kafka_commit_result(KafkaCommit *commit);
extern const char *kafka_commit_send(KafkaCommit *commit);

#endif
