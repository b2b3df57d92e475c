/*
 * offsets.h
 *	  Asks for partitions' offsets.  Lists are of KafkaPartition.
 */
#ifndef KS_KAFKA_OFFSETS_H
#define KS_KAFKA_OFFSETS_H

#include "kafka/kafka.h"

extern void kafka_find_offsets(KafkaClient *client, List *partitions);
extern int64 kafka_time_of(TimestampTz time);
extern void kafka_find_time(KafkaClient *client, List *partitions, TimestampTz time);
extern void kafka_find_waiting(KafkaClient *client, List *partitions);

#endif
