/*
 * tables.c
 *	  Gets the target tables of a plan ready.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "plan/targets.h"
#include "run/tables.h"
#include "store/names.h"
#include "util/attempt.h"
#include "util/role.h"

typedef struct Preparation
{
	const Survey *survey;
	const SurveyTopic *topic;
} Preparation;

static bool
has_own_table(const SurveyTopic *topic)
{
	return topic->listed && topic->options.target != NULL &&
		   strstr(topic->options.target, TOPIC_PLACEHOLDER) != NULL;
}

/* Neither topic is loaded, since nothing says which of them the table is for. */
static void
refuse_shared_name(const Survey *survey, const SurveyTopic *topic, const RangeVar *table)
{
	ListCell *cell;

	foreach(cell, survey->topics)
	{
		const SurveyTopic *other = lfirst(cell);

		if (other != topic && has_own_table(other) && same_table_name(topic->name, other->name) &&
			strcmp(topic->options.target, other->options.target) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
					errmsg("topics \"%s\" and \"%s\" would share the table %s", topic->name,
						   other->name, table_name(table)),
					errhint("Give one of them a target of its own with "
							"kafka_source.set_topic_options(), or exclude it."));
	}
}

static void
prepare_table(void *arg)
{
	const Preparation *preparation = arg;
	const SurveyTopic *topic = preparation->topic;
	RangeVar *table = table_for_topic(topic->options.target, topic->name);
	RoleSwitch saved = role_enter_untrusted(job_owner(preparation->survey->job));

	if (has_own_table(topic))
		refuse_shared_name(preparation->survey, topic, table);
	if (topic->options.target_like != NULL && !OidIsValid(table_lookup(table)))
	{
		char *sql = psprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL)", table_name(table),
							 table_name(table_for_topic(topic->options.target_like, NULL)));

		SPI_connect();
		if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not execute \"%s\"", sql);
		SPI_finish();
		ereport(NOTICE,
				errmsg("created table %s for topic \"%s\"", table_name(table), topic->name));
	}
	role_leave(saved);
}

/*
 * Makes the missing tables of the topics that have work, planned or queued.
 * Returns, by the number of each topic, why it cannot be loaded.  Needs
 * JOB_LOCK_PLAN, so that two runs do not make the same table.
 */
ErrorData **
prepare_tables(const Survey *survey)
{
	ErrorData **errors = palloc0(list_length(survey->topics) * sizeof(ErrorData *));
	Preparation preparation = {.survey = survey};

	for (int i = 0; i < survey->count; i++)
	{
		const SurveyPartition *partition = &survey->partitions[i];
		const SurveyTopic *topic = partition->topic;
		bool has_work = partition->decision.work.count > 0 || partition->omitted;

		if (topic == preparation.topic || !has_work || topic->options.target == NULL)
			continue;
		preparation.topic = topic;
		errors[topic->number] = attempt(prepare_table, &preparation);
		if (errors[topic->number] == NULL)
			errors[topic->number] = topic_target_missing(survey->job, topic);
	}
	return errors;
}
