/*
 * librdkafka's mock cluster as a program.
 *
 * Usage: mock_cluster BROKERS
 *
 * Prints the bootstrap servers, and then answers each command on standard input with a line
 * that is "ok" or an error.  Ends with its input.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define LIST_OFFSETS_API 2

#define SEPARATORS " \n"

/* The next word of the command, or "" after the last. */
static const char *
next_word(void)
{
	const char *word = strtok(NULL, SEPARATORS);

	return word ? word : "";
}

static int
next_number(void)
{
	return (int) strtol(next_word(), NULL, 10);
}

/* Every command is a verb, a topic, a group or "-", and up to two numbers. */
static rd_kafka_resp_err_t
execute(rd_kafka_mock_cluster_t *cluster, const char *verb)
{
	const char *topic = next_word();
	int first = next_number();
	int second = next_number();

	if (strcmp(verb, "create") == 0)
		return rd_kafka_mock_topic_create(cluster, topic, first, second);
	if (strcmp(verb, "leader") == 0)
		return rd_kafka_mock_partition_set_leader(cluster, topic, first, second);
	if (strcmp(verb, "coordinator") == 0)
		return rd_kafka_mock_coordinator_set(cluster, "group", topic, first);
	if (strcmp(verb, "delay") == 0)
		return rd_kafka_mock_broker_set_rtt(cluster, first, second);
	if (strcmp(verb, "down") == 0)
		return rd_kafka_mock_broker_set_down(cluster, first);
	if (strcmp(verb, "up") == 0)
		return rd_kafka_mock_broker_set_up(cluster, first);

	if (strcmp(verb, "topic-error") == 0)
		rd_kafka_mock_topic_set_error(cluster, topic, first);
	else if (strcmp(verb, "fail") == 0)
		rd_kafka_mock_push_request_errors(cluster, (int16_t) first, 1, second);
	else if (strcmp(verb, "clear") == 0)
		rd_kafka_mock_clear_request_errors(cluster, (int16_t) first);
	else
		return RD_KAFKA_RESP_ERR__INVALID_ARG;
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

int
main(int argc, char **argv)
{
	char line[512];
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *client;
	rd_kafka_mock_cluster_t *cluster = NULL;

	/* The cluster's host client has no brokers of its own, and need not say so. */
	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
	/* Or the second of two answers waits 40 ms for the client's acknowledgement. */
	rd_kafka_conf_set(conf, "socket.nagle.disable", "true", NULL, 0);
	client = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof(line));
	if (client && argc == 2)
		cluster = rd_kafka_mock_cluster_new(client, (int) strtol(argv[1], NULL, 10));
	if (!cluster)
	{
		fputs("could not start a mock cluster; usage: mock_cluster BROKERS\n", stderr);
		return EXIT_FAILURE;
	}

	/* From version 4 on, the mock of librdkafka 2.0.2 garbles its answers to ListOffsets. */
	rd_kafka_mock_set_apiversion(cluster, LIST_OFFSETS_API, 0, 3);

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts(rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof(line), stdin))
	{
		const char *verb = strtok(line, SEPARATORS);
		rd_kafka_resp_err_t error = execute(cluster, verb ? verb : "");

		puts(error ? rd_kafka_err2str(error) : "ok");
	}

	rd_kafka_mock_cluster_destroy(cluster);
	rd_kafka_destroy(client);
	return EXIT_SUCCESS;
}
