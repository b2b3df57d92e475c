/*
 * connect.c
 *	  Opens a Kafka client for a server or a job.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/connect.h"
#include "store/servers.h"

/* Checks that the role may use the server. */
KafkaConfig
server_config(const char *server, Oid role)
{
	ForeignServer *found = server_lookup(server, role);

	return (KafkaConfig){.server = found->servername,
						 .serverid = found->serverid,
						 .userid = role,
						 .options = server_options(found, role),
						 .timeout_ms = setting_timeout_ms,
						 .fetch_memory_kb = setting_fetch_memory_kb};
}

/* As the current user. */
KafkaClient *
connect_server(const char *server)
{
	KafkaConfig config = server_config(server, GetUserId());

	return kafka_open(&config);
}

/* As the job's owner, whoever calls. */
KafkaClient *
connect_job(const Job *job)
{
	KafkaConfig config;

	if (GetForeignServerByName(job->server, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("server \"%s\" of job \"%s\" does not exist", job->server, job->name),
				errdetail("The job has kept its watermarks."),
				errhint("Create the server again, or name another with kafka_source.alter_job()."));
	config = server_config(job->server, job_owner(job));
	return kafka_open(&config);
}
