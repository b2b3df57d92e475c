/*
 * connect.h
 *	  Opens a Kafka client for a server or a job.
 */
#ifndef KS_STORE_CONNECT_H
#define KS_STORE_CONNECT_H

#include "kafka/kafka.h"
#include "store/jobs.h"

extern KafkaConfig server_config(const char *server, Oid role);
extern KafkaClient *connect_server(const char *server);
extern KafkaClient *connect_job(const Job *job);

#endif
