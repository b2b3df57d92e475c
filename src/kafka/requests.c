/*
 * requests.c
 *	  The questions that threads put to Kafka.
 */
#include "kafka/requests.h"

#include <poll.h>

/* How long a broker has to answer before the request is repeated, or put to another. */
#define PATIENCE_MS 500
#define RETRY_PAUSE_MS 20
#define COORDINATOR_PAUSE_MS 100
#define MAX_OPEN_REQUESTS 20

/*
 * When a request for a group times out, librdkafka goes on looking for the
 * coordinator, and uses the freed request if it finds one.  So requests get the
 * longest time that it allows, the thread keeps the real deadline, and a handle
 * with a request that was given up is destroyed.
 */
#define ADMIN_REQUEST_TIMEOUT_MS (3600 * 1000)

bool
is_connection_error(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR__TIMED_OUT || error == RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE ||
		   error == RD_KAFKA_RESP_ERR__TRANSPORT || error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
}

/*
 * Waits for a connection in slices, so that an abandoned call ends soon.  A
 * broker that is connected but slow gets all the time that is left.
 */
static rd_kafka_resp_err_t
ask_metadata(KafkaCall *call, rd_kafka_topic_t *topic, const rd_kafka_metadata_t **answer)
{
	int64_t deadline = clock_ms() + call->timeout_ms;
	rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR__TRANSPORT;

	while (!call->abandoned)
	{
		int wait = (int) (deadline - clock_ms());

		if (wait <= 0)
			break;
		if (error != RD_KAFKA_RESP_ERR__TIMED_OUT && wait > PATIENCE_MS)
			wait = PATIENCE_MS;
		error = rd_kafka_metadata(call->handle->rk, topic == NULL, topic, answer, wait);
		if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
			break;
		poll(NULL, 0, RETRY_PAUSE_MS);
	}
	return error;
}

void
metadata_run(KafkaCall *call)
{
	MetadataCall *self = (MetadataCall *) call;
	rd_kafka_t *rk = call->handle->rk;
	char *cluster_id;

	if (self->nnames == 0)
		self->error = ask_metadata(call, NULL, &self->answers[0]);
	for (int i = 0; i < self->nnames && self->error == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
	{
		rd_kafka_topic_t *topic = rd_kafka_topic_new(rk, self->names[i], NULL);

		if (topic == NULL)
		{
			self->error = rd_kafka_last_error();
			return;
		}
		self->error = ask_metadata(call, topic, &self->answers[i]);
		rd_kafka_topic_destroy(topic);
		if (self->error == RD_KAFKA_RESP_ERR_NO_ERROR)
			call->progress++;
	}

	cluster_id = rd_kafka_clusterid(rk, 0);
	if (cluster_id != NULL)
	{
		(void) snprintf(self->cluster_id, sizeof(self->cluster_id), "%s", cluster_id);
		rd_kafka_mem_free(rk, cluster_id);
	}
}

void
metadata_cleanup(KafkaCall *call)
{
	MetadataCall *self = (MetadataCall *) call;

	for (int i = 0; i < MAX_NAMED_TOPICS; i++)
	{
		if (self->answers[i] != NULL)
			rd_kafka_metadata_destroy(self->answers[i]);
	}
}

/*
 * librdkafka fails a whole list for one partition's error, so a list that
 * fails is halved until the error lies with the partitions that have it.
 */
static void
ask_offsets(OffsetsCall *self, OffsetQuestion *questions, int count)
{
	rd_kafka_resp_err_t error = self->leader_error;

	if (self->call.abandoned)
		return;
	if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(count);

		for (int i = 0; i < count; i++)
			rd_kafka_topic_partition_list_add(list, questions[i].topic, questions[i].partition)
				->offset = questions[i].offset;
		error = rd_kafka_offsets_for_times(self->call.handle->rk, list, self->call.timeout_ms);
		for (int i = 0; i < count && error == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
		{
			questions[i].offset = list->elems[i].offset;
			questions[i].error = list->elems[i].err;
		}
		rd_kafka_topic_partition_list_destroy(list);
	}

	if (is_connection_error(error))
		self->leader_error = error;
	else
		self->call.progress++;

	if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	if (count > 1 && !is_connection_error(error))
	{
		ask_offsets(self, questions, count / 2);
		ask_offsets(self, questions + count / 2, count - count / 2);
		return;
	}
	for (int i = 0; i < count; i++)
		questions[i].error = error;
}

void
offsets_run(KafkaCall *call)
{
	OffsetsCall *self = (OffsetsCall *) call;
	int per_round = offsets_requests_per_round(self);
	int request;

	while ((request = self->next_request++) < per_round * self->rounds)
	{
		int first = request % per_round * OFFSETS_PER_REQUEST;
		int left = self->npartitions - first;

		ask_offsets(self, &self->questions[request / per_round * self->npartitions + first],
					left < OFFSETS_PER_REQUEST ? left : OFFSETS_PER_REQUEST);
	}
}

/* Each of these functions copies its arguments. */
static void
send_admin(AdminCall *self, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *queue)
{
	rd_kafka_t *rk = self->call.handle->rk;

	if (self->op == RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS)
		rd_kafka_DescribeConsumerGroups(rk, &self->consumer_group, 1, options, queue);
	else if (self->op == RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS)
	{
		rd_kafka_ListConsumerGroupOffsets_t *request =
			rd_kafka_ListConsumerGroupOffsets_new(self->consumer_group, NULL);

		rd_kafka_ListConsumerGroupOffsets(rk, &request, 1, options, queue);
		rd_kafka_ListConsumerGroupOffsets_destroy(request);
	}
	else if (self->op == RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS)
	{
		rd_kafka_AlterConsumerGroupOffsets_t *request =
			rd_kafka_AlterConsumerGroupOffsets_new(self->consumer_group, self->offsets);

		rd_kafka_AlterConsumerGroupOffsets(rk, &request, 1, options, queue);
		rd_kafka_AlterConsumerGroupOffsets_destroy(request);
	}
	else if (self->op == RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS)
	{
		rd_kafka_ConfigResource_t *topic =
			rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, self->topics[0]);

		rd_kafka_DescribeConfigs(rk, &topic, 1, options, queue);
		rd_kafka_ConfigResource_destroy(topic);
	}
#if HAVE_TOPIC_IDS
	else if (self->op == RD_KAFKA_ADMIN_OP_DESCRIBETOPICS)
	{
		rd_kafka_TopicCollection_t *topics =
			rd_kafka_TopicCollection_of_topic_names(self->topics, (size_t) self->ntopics);

		rd_kafka_DescribeTopics(rk, topics, options, queue);
		rd_kafka_TopicCollection_destroy(topics);
	}
#endif
}

/* A broker that is not a group's coordinator says so within the group's description. */
static bool
is_answer(const AdminCall *self, rd_kafka_event_t *event)
{
	const rd_kafka_ConsumerGroupDescription_t **groups;
	size_t count;

	if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return false;
	if (self->op != RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS)
		return true;
	groups = rd_kafka_DescribeConsumerGroups_result_groups(event, &count);
	return count == 1 && rd_kafka_ConsumerGroupDescription_error(groups[0]) == NULL;
}

/* As when a group is the cluster's first, and the topic for offsets is only being made. */
static bool
is_coordinator_starting(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE ||
		   error == RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS ||
		   error == RD_KAFKA_RESP_ERR_NOT_COORDINATOR;
}

/*
 * Of brokers that are asked in turn, one that is slow or fails is joined by the
 * next.  A coordinator is asked again, since librdkafka gives up looking for
 * one after a few tries, and does not say so.
 */
void
admin_run(KafkaCall *call)
{
	AdminCall *self = (AdminCall *) call;
	rd_kafka_queue_t *queue = rd_kafka_queue_new(call->handle->rk);
	rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(call->handle->rk, self->op);
	int64_t deadline = clock_ms() + call->timeout_ms;
	bool in_turn = self->nbrokers > 0;
	int sent = 0;
	int received = 0;
	char error[256];

	rd_kafka_AdminOptions_set_request_timeout(options, ADMIN_REQUEST_TIMEOUT_MS, error,
											  sizeof(error));
	while (!call->abandoned)
	{
		int wait = (int) (deadline - clock_ms());
		rd_kafka_event_t *event;

		if (wait <= 0)
			break;
		if (sent < (in_turn ? self->nbrokers : received + MAX_OPEN_REQUESTS))
		{
			if (in_turn)
				rd_kafka_AdminOptions_set_broker(options, self->brokers[sent], error,
												 sizeof(error));
			send_admin(self, options, queue);
			sent++;
		}
		event = rd_kafka_queue_poll(queue, wait < PATIENCE_MS ? wait : PATIENCE_MS);
		if (event == NULL)
			continue;
		received++;
		if (self->result != NULL)
			rd_kafka_event_destroy(self->result);
		self->result = event;
		if (in_turn ? is_answer(self, event) || received == self->nbrokers
					: !is_coordinator_starting(rd_kafka_event_error(event)))
			break;
		if (!in_turn)
			poll(NULL, 0, COORDINATOR_PAUSE_MS);
	}
	self->left_open = !in_turn && received < sent;
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_queue_destroy(queue);
}

void
admin_cleanup(KafkaCall *call)
{
	AdminCall *self = (AdminCall *) call;

	if (self->result != NULL)
		rd_kafka_event_destroy(self->result);
	if (self->offsets != NULL)
		rd_kafka_topic_partition_list_destroy(self->offsets);
}
