/*
 * rdkafka_compat.h
 *	  Includes librdkafka, and names the differences between its versions.
 */
#ifndef KS_KAFKA_RDKAFKA_COMPAT_H
#define KS_KAFKA_RDKAFKA_COMPAT_H

#include <librdkafka/rdkafka.h>

#if RD_KAFKA_VERSION < 0x020002ff
#error "kafka_source needs librdkafka 2.0.2 or newer"
#endif

/* DescribeTopics, the only source of topic ids. */
#define HAVE_TOPIC_IDS (RD_KAFKA_VERSION >= 0x020300ff)

/* The rest depends on the library that is loaded, which may be newer than its header. */

/* fetch.queue.backoff.ms; without it a fetcher sleeps for a second when its queue is full. */
static inline int
has_queue_backoff(void)
{
	return rd_kafka_version() >= 0x020200ff;
}

/* Earlier versions repeat the SCRAM nonce, which Kafka 4 refuses. */
static inline int
has_strict_scram(void)
{
	return rd_kafka_version() >= 0x020601ff;
}

/*
 * Changes fetch.max.bytes or isolation.level of a live client.  No version has a
 * call for that, and every version reads these integers from its configuration
 * for each request.  Tests of memory and of status fail if one ceases to.
 */
static inline void
set_live_property(rd_kafka_t *rk, const char *name, const char *value)
{
	char error[128];

	(void) rd_kafka_conf_set((rd_kafka_conf_t *) rd_kafka_conf(rk), name, value, error,
							 sizeof(error));
}

#endif
