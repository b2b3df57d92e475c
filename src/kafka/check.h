/*
 * check.h
 *	  Tests a connection step by step.
 */
#ifndef KS_KAFKA_CHECK_H
#define KS_KAFKA_CHECK_H

#include "kafka/kafka.h"

typedef struct KafkaCheck
{
	const char *name;
	bool tested; /* false if an earlier failure hides the answer */
	bool ok;
	const char *detail;
} KafkaCheck;

extern List *kafka_check(const KafkaConfig *config);

#endif
