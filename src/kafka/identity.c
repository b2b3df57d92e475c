/*
 * identity.c
 *	  Tells a topic from another of the same name.
 *
 * An identity is "cluster id:topic id".  A part that is not known is empty,
 * and proves no change.
 */
#include "postgres.h"

#include "kafka/client.h"

#if HAVE_TOPIC_IDS
static AdminCall *
describe_topics(KafkaClient *client, const KafkaCluster *cluster, List *topics)
{
	AdminCall *call = client_admin_call(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
	ListCell *cell;

	call->topics = client_call_alloc(&call->call, list_length(topics) * sizeof(char *));
	foreach(cell, topics)
		call->topics[call->ntopics++] =
			client_call_strdup(&call->call, ((KafkaTopic *) lfirst(cell))->name);
	client_ask_in_turn(call, cluster);
	client_start(&call->call);
	client_await(client, list_make1(call));
	return call;
}

/* A topic whose id is withheld could be another by now, so it must not be read. */
static void
add_topic_id(const KafkaCluster *cluster, KafkaTopic *topic,
			 const rd_kafka_TopicDescription_t *description)
{
	const rd_kafka_Uuid_t *id;
	unsigned long long high;
	unsigned long long low;

	if (description == NULL)
	{
		topic->error = "the broker left the topic out of its answer";
		return;
	}
	if (rd_kafka_TopicDescription_error(description) != NULL)
	{
		topic->error =
			rd_kafka_err2str(rd_kafka_error_code(rd_kafka_TopicDescription_error(description)));
		return;
	}

	id = rd_kafka_TopicDescription_topic_id(description);
	high = (uint64) rd_kafka_Uuid_most_significant_bits(id);
	low = (uint64) rd_kafka_Uuid_least_significant_bits(id);

	/* Brokers before 2.8 give no id. */
	if (high != 0 || low != 0)
		topic->identity = psprintf("%s:%016llx%016llx", cluster->id, high, low);
}

/* librdkafka puts the answers in the order of the questions. */
static void
add_topic_ids(KafkaClient *client, const KafkaCluster *cluster, List *topics)
{
	AdminCall *call = describe_topics(client, cluster, topics);
	const char *error = client_admin_error(client, call);
	const rd_kafka_TopicDescription_t **descriptions;
	size_t count;

	if (error != NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not get topic ids from Kafka server \"%s\"", client->config.server),
				errdetail_internal("%s", error),
				errhint("kafka_source.check_server() tests each broker."));

	descriptions = rd_kafka_DescribeTopics_result_topics(
		rd_kafka_event_DescribeTopics_result(call->result), &count);
	for (int i = 0; i < list_length(topics); i++)
		add_topic_id(cluster, list_nth(topics, i), (size_t) i < count ? descriptions[i] : NULL);
}
#endif

/* Sets the identity, or else the error, of each KafkaTopic in a list without repeats. */
void
kafka_identify(KafkaClient *client, const KafkaCluster *cluster, List *topics)
{
	ListCell *cell;

	foreach(cell, topics)
		((KafkaTopic *) lfirst(cell))->identity = psprintf("%s:", cluster->id);
#if HAVE_TOPIC_IDS
	if (topics != NIL)
		add_topic_ids(client, cluster, topics);
#endif
}

/* Says how two identities prove to differ, or returns NULL.  Either may be NULL. */
const char *
kafka_identity_change(const char *before, const char *now)
{
	const char *old_topic = before != NULL ? strrchr(before, ':') : NULL;
	const char *new_topic = now != NULL ? strrchr(now, ':') : NULL;
	int old_length;
	int new_length;

	if (old_topic == NULL || new_topic == NULL)
		return NULL;
	old_length = (int) (old_topic - before);
	new_length = (int) (new_topic - now);
	if (old_length > 0 && new_length > 0 &&
		(old_length != new_length || memcmp(before, now, old_length) != 0))
		return psprintf("the server now leads to cluster %.*s instead of %.*s", new_length, now,
						old_length, before);
	if (old_topic[1] != '\0' && new_topic[1] != '\0' && strcmp(old_topic, new_topic) != 0)
		return "the topic was deleted and made again";
	return NULL;
}
