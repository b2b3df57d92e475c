/*
 * connect.h
 *	  Opens a Kafka client for a server or a job.
 */
#ifndef KS_ENGINE_CONNECT_H
#define KS_ENGINE_CONNECT_H

#include "catalog/jobs.h"
#include "kafka/kafka.h"

extern KafkaConfig server_config(const char *server, Oid role);
extern KafkaClient *connect_server(const char *server);
extern KafkaClient *connect_job(const Job *job);

#endif
