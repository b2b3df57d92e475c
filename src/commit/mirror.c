/*
 * mirror.c
 *	  Copies a job's watermarks to its commit_group, for lag dashboards.
 *
 * Each commit sends all of them, so it also makes up for one that failed.  A
 * lock, held from before they are read until after they are sent, keeps one
 * worker from overwriting another's with older ones.
 */
#include "postgres.h"

#include "commit/mirror.h"
#include "kafka/consumer_groups.h"
#include "store/connect.h"
#include "store/watermarks.h"
#include "util/attempt.h"

struct Mirror
{
	const char *job;
	const char *consumer_group;
	KafkaCommit *commit; /* NULL if there is nothing to send */
};

/* Needs no memory but what is reserved for errors. */
static void
warn_not_mirrored(const Mirror *mirror, const char *cause)
{
	ereport(WARNING,
			errmsg("could not tell consumer group \"%s\" the watermarks of job \"%s\"",
				   mirror->consumer_group, mirror->job),
			errdetail_internal("%s", cause),
			errhint("The load is not affected. The group must have no members, and the role needs "
					"the right to read it."));
}

static void
collect_offsets(void *arg)
{
	Mirror *mirror = arg;
	Job *job = job_find(mirror->job);
	Watermarks watermarks;
	KafkaCommit *commit;

	if (job == NULL || job->options.commit_group == NULL)
		return;
	mirror->consumer_group = job->options.commit_group;
	commit = kafka_commit_prepare(connect_job(job), mirror->consumer_group);
	job_lock_mirror(job);
	watermarks = watermarks_read_latest(job->name);
	for (int i = 0; i < watermarks.count; i++)
	{
		const StoredWatermark *watermark = &watermarks.items[i];

		if (job_selects(job, watermark->topic))
		{
			kafka_commit_add(commit, watermark->topic, watermark->partition,
							 watermark->position.next);
			mirror->commit = commit;
		}
	}
}

/* For just before the commit.  Returns NULL if there is nothing to send; a failure is a warning. */
Mirror *
mirror_prepare(const char *job)
{
	Mirror *mirror = palloc0(sizeof(Mirror));
	ErrorData *error;

	mirror->job = job;
	error = attempt_at_commit(collect_offsets, mirror);
	if (error != NULL && mirror->consumer_group != NULL)
		warn_not_mirrored(mirror, error_text(error));
	return error == NULL && mirror->commit != NULL ? mirror : NULL;
}

/* For just after the commit, where an error would be a PANIC.  So it allocates nothing. */
void
mirror_send(const Mirror *mirror)
{
	const char *failure = kafka_commit_send(mirror->commit);

	if (failure != NULL)
		warn_not_mirrored(mirror, failure);
}
