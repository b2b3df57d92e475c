/*
 * feeders.c
 *	  Which topics go into a table, and how many partitions they have.
 *
 * Few messages raise the question, so Kafka is asked only when one does, and
 * then once for all the topics of a load.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "kafka/cluster.h"
#include "store/connect.h"
#include "store/names.h"
#include "store/watermarks.h"
#include "util/attempt.h"
#include "write/feeders.h"

typedef struct Feeder
{
	const Job *job;
	const char *topic;
	int partitions;
	const char *table; /* qualified and quoted, or NULL */
} Feeder;

struct Feeders
{
	const Job *job;
	MemoryContext context;
	List *all; /* of Feeder; NIL until they are needed */
};

/* It lives in the current memory context. */
Feeders *
feeders_create(const Job *job)
{
	Feeders *feeders = palloc(sizeof(Feeders));

	*feeders = (Feeders){job, CurrentMemoryContext};
	return feeders;
}

static void
name_table(void *arg)
{
	Feeder *feeder = arg;
	const char *target = job_topic_options(feeder->job, feeder->topic).target;

	feeder->table = target != NULL ? table_name(table_for_topic(target, feeder->topic)) : NULL;
}

/* A topic for which no table can be named feeds none. */
static List *
add_feeder(const Feeders *feeders, List *all, Feeder feeder)
{
	MemoryContext caller;

	if (!job_selects(feeder.job, feeder.topic) || attempt(name_table, &feeder) != NULL ||
		feeder.table == NULL)
		return all;
	caller = MemoryContextSwitchTo(feeders->context);
	feeder.topic = pstrdup(feeder.topic);
	feeder.table = pstrdup(feeder.table);
	all = lappend(all, memcpy(palloc(sizeof(Feeder)), &feeder, sizeof(Feeder)));
	MemoryContextSwitchTo(caller);
	return all;
}

/* Of the other jobs that the role may see, the topics that they have begun to load. */
static List *
add_other_jobs(const Feeders *feeders, List *all)
{
	ListCell *cell;

	foreach(cell, job_names())
	{
		Job *job = strcmp(lfirst(cell), feeders->job->name) != 0 ? job_find(lfirst(cell)) : NULL;
		Watermarks marks =
			job != NULL && job->fault == NULL ? watermarks_read(job->name) : (Watermarks){0};

		for (int i = 0; i < marks.count; i++)
		{
			if (i == 0 || strcmp(marks.items[i].topic, marks.items[i - 1].topic) != 0)
				all = add_feeder(feeders, all, (Feeder){job, marks.items[i].topic});
		}
	}
	return all;
}

static List *
all_feeders(Feeders *feeders)
{
	KafkaClient *client;
	const KafkaCluster *cluster;
	List *all = NIL;

	if (feeders->all != NIL)
		return feeders->all;
	client = connect_job(feeders->job);
	cluster = kafka_describe(client, NIL);
	for (const KafkaTopic *topic = cluster->topics; topic < cluster->topics + cluster->ntopics;
		 topic++)
		all = add_feeder(feeders, all, (Feeder){feeders->job, topic->name, topic->npartitions});
	kafka_close(client);
	return feeders->all = add_other_jobs(feeders, all);
}

/* Of one of the job's topics; 0 if Kafka does not know it. */
int
feeders_count_partitions(Feeders *feeders, const char *topic)
{
	ListCell *cell;

	foreach(cell, all_feeders(feeders))
	{
		const Feeder *feeder = lfirst(cell);

		if (feeder->job == feeders->job && strcmp(feeder->topic, topic) == 0)
			return feeder->partitions;
	}
	return 0;
}

/* Another topic that goes into the table, or NULL. */
const char *
feeders_other_topic(Feeders *feeders, const char *topic, const char *table)
{
	ListCell *cell;

	foreach(cell, all_feeders(feeders))
	{
		const Feeder *feeder = lfirst(cell);

		if (strcmp(feeder->table, table) == 0 && strcmp(feeder->topic, topic) != 0)
			return feeder->topic;
	}
	return NULL;
}
