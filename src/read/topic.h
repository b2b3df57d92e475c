/*
 * topic.h
 *	  Looks at a topic by its name, without a job.
 */
#ifndef KS_READ_TOPIC_H
#define KS_READ_TOPIC_H

#include "kafka/reader.h"

extern char *topic_checked_name(const char *name);
extern KafkaTopic *topic_describe(KafkaClient *client, const char *server, const char *name);
extern void topic_require_offsets(List *partitions);
extern ReadRange topic_range(const KafkaPartition *partition, OffsetRange offsets);
extern bool topic_next_message(KafkaReader *reader, const ReadRange *ranges, Message *message);

#endif
