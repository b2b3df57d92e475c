/*
 * consumer_groups.c
 *	  Reads and writes the offsets of consumer groups, without joining them.
 */
#include "postgres.h"

#include <poll.h>

#include "miscadmin.h"

#include "kafka/client.h"
#include "kafka/cluster.h"
#include "kafka/consumer_groups.h"

/* A commit is only a courtesy, and the backend still holds its locks. */
#define MAX_COMMIT_WAIT_MS 2000
#define COMMIT_POLL_MS 20

struct KafkaCommit
{
	KafkaClient *client;
	AdminCall *call;
};

static AdminCall *
group_call(KafkaClient *client, rd_kafka_admin_op_t op, const char *consumer_group)
{
	AdminCall *call = client_admin_call(client, op);

	call->consumer_group = client_call_strdup(&call->call, consumer_group);
	return call;
}

/* Kafka calls a commit from outside a group that is in use that of an unknown member. */
static const char *
refusal_text(rd_kafka_resp_err_t error)
{
	if (error == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID)
		return "the group still has consumers; stop them, or name another group";
	return rd_kafka_err2str(error);
}

/* Finds the partitions in a group's result.  Returns why there are none, or NULL, and allocates
 * nothing. */
static const char *
group_partitions(const AdminCall *call, const rd_kafka_topic_partition_list_t **list)
{
	const rd_kafka_group_result_t **groups;
	size_t count;

	if (call->op == RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS)
		groups = rd_kafka_ListConsumerGroupOffsets_result_groups(call->result, &count);
	else
		groups = rd_kafka_AlterConsumerGroupOffsets_result_groups(call->result, &count);

	if (count == 1 && rd_kafka_group_result_error(groups[0]) != NULL)
		return refusal_text(rd_kafka_error_code(rd_kafka_group_result_error(groups[0])));
	*list = count == 1 ? rd_kafka_group_result_partitions(groups[0]) : NULL;
	if (*list == NULL)
		return "the answer does not mention the group";
	for (int i = 0; i < (*list)->cnt; i++)
	{
		if ((*list)->elems[i].err != RD_KAFKA_RESP_ERR_NO_ERROR)
			return refusal_text((*list)->elems[i].err);
	}
	return NULL;
}

/*
 * 0 also if Kafka does not say.  Finding the coordinator is not left to
 * librdkafka, whose older versions use freed memory if it lacks this request.
 */
static int
count_members(KafkaClient *client, const KafkaCluster *cluster, const char *consumer_group)
{
	AdminCall *call = group_call(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, consumer_group);
	const rd_kafka_ConsumerGroupDescription_t **descriptions;
	size_t count;

	client_ask_in_turn(call, cluster);
	client_start(&call->call);
	client_await(client, list_make1(call));
	if (client_admin_error(client, call) != NULL)
		return 0;
	descriptions = rd_kafka_DescribeConsumerGroups_result_groups(call->result, &count);
	return count == 1 ? (int) rd_kafka_ConsumerGroupDescription_member_count(descriptions[0]) : 0;
}

/*
 * Sets "found" in each partition of the cluster for which the group has an
 * offset.  Returns the number of its live members.
 */
int
kafka_find_consumer_group(KafkaClient *client, const KafkaCluster *cluster,
						  const char *consumer_group)
{
	const rd_kafka_topic_partition_list_t *list = NULL;
	AdminCall *call;
	const char *error;

	/*
	 * If the coordinator has moved, librdkafka tells the handle's own group, and
	 * crashes if there is none.  So this takes a handle with one, for once.
	 */
	client->config.consumer_group = *consumer_group != '\0' ? consumer_group : "kafka_source";
	client->spoiled = true;
	client_renew(client);

	call = group_call(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, consumer_group);
	client_start(&call->call);
	client_await(client, list_make1(call));
	error = client_admin_error(client, call);
	if (error == NULL)
		error = group_partitions(call, &list);
	if (error != NULL || list == NULL)
		ereport(
			ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("could not read the offsets of consumer group \"%s\"", consumer_group),
			errdetail_internal("%s", error),
			errhint("This needs the group's coordinator, and the right to describe the group."));

	for (int i = 0; i < list->cnt; i++)
	{
		KafkaTopic *topic = kafka_topic(cluster, list->elems[i].topic);
		KafkaPartition *partition =
			topic != NULL ? kafka_partition(topic, list->elems[i].partition) : NULL;

		if (partition != NULL && list->elems[i].offset >= 0)
			partition->found = list->elems[i].offset;
	}
	return count_members(client, cluster, consumer_group);
}

KafkaCommit *
kafka_commit_prepare(KafkaClient *client, const char *consumer_group)
{
	KafkaCommit *commit = palloc(sizeof(KafkaCommit));

	commit->client = client;
	commit->call = group_call(client, RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, consumer_group);
	commit->call->offsets = rd_kafka_topic_partition_list_new(0);
	return commit;
}

void
kafka_commit_add(KafkaCommit *commit, const char *topic, int32 partition, int64 offset)
{
	rd_kafka_topic_partition_list_add(commit->call->offsets, topic, partition)->offset = offset;
}

/* Sends the offsets without waiting.  Returns false if there is no thread to be had. */
bool
kafka_commit_start(KafkaCommit *commit)
{
	return call_start(&commit->call->call) == 0;
}

bool
kafka_commit_is_answered(const KafkaCommit *commit)
{
	return commit->call->call.running == 0;
}

/* Ends the wait for the answer, and returns why it failed, or NULL.  Allocates nothing. */
const char *
kafka_commit_result(KafkaCommit *commit)
{
	const rd_kafka_topic_partition_list_t *list;

	if (client_admin_end(commit->client, commit->call))
		return group_partitions(commit->call, &list);
	if (!kafka_commit_is_answered(commit) || commit->call->result == NULL)
		return "the group's coordinator did not answer in time";
	return refusal_text(rd_kafka_event_error(commit->call->result));
}

/*
 * Sends the offsets, and returns why that failed, or NULL.  This runs after
 * the transaction has committed, where no error may be raised and interrupts
 * are held, so it allocates nothing, waits without the latch and gives up for
 * any interrupt.
 */
const char *
kafka_commit_send(KafkaCommit *commit)
{
	KafkaClient *client = commit->client;
	int64 deadline;

	client->config.timeout_ms = Min(client->config.timeout_ms, MAX_COMMIT_WAIT_MS);
	deadline = clock_ms() + client->config.timeout_ms;
	if (!kafka_commit_start(commit))
		return "could not start a thread";
	while (!kafka_commit_is_answered(commit) && clock_ms() < deadline)
	{
		struct pollfd wakeup = {.fd = wakeup_socket(), .events = POLLIN};

		if (QueryCancelPending || ProcDiePending)
			return "the wait was interrupted";
		if (poll(&wakeup, 1, COMMIT_POLL_MS) > 0)
			wakeup_clear();
	}
	return kafka_commit_result(commit);
}
