/*
 * properties.h
 *	  The options of servers and user mappings, and what librdkafka is given.
 */
#ifndef KS_KAFKA_PROPERTIES_H
#define KS_KAFKA_PROPERTIES_H

#include "nodes/pg_list.h"

#include "kafka/kafka.h"

struct rd_kafka_conf_s;

extern void properties_validate(List *options, bool is_mapping);
extern const char *properties_get(const KafkaConfig *config, const char *name);
extern bool properties_use(const KafkaConfig *config, const char *layer);
extern struct rd_kafka_conf_s *properties_to_conf(const KafkaConfig *config);
extern char *properties_redact(const KafkaConfig *config, const char *message);

#endif
