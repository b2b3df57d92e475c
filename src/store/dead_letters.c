/*
 * dead_letters.c
 *	  The table of messages that could not be loaded.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "store/dead_letters.h"
#include "store/query.h"

void
dead_letters_add(const char *job, List *letters)
{
	static CatalogQuery query = {
		"INSERT INTO kafka_source.dead_letters"
		" (job, topic, partition, kafka_offset, kafka_timestamp, key, value, headers, reason)"
		" SELECT $1, * FROM ROWS FROM (unnest($2), unnest($3))"};
	Row params = job_params(job);
	ColumnArrays arrays = {0};
	Oid type = extension_type("message");
	TupleDesc desc;
	ListCell *cell;

	if (letters == NIL)
		return;
	desc = lookup_rowtype_tupdesc_copy(type, -1);
	foreach(cell, letters)
	{
		DeadLetter *letter = lfirst(cell);
		Row message;
		Row row = {0};

		message_to_row(&letter->message, CStringGetTextDatum(letter->message.topic),
					   message_headers(&letter->message), &message);
		row_add(&row, type, HeapTupleGetDatum(heap_form_tuple(desc, message.values, message.nulls)),
				false);
		row_add_text(&row, letter->reason);
		arrays_append(&arrays, &row);
	}
	row_add_arrays(&params, &arrays);
	catalog_query(&query, &params);
}

/* The names of the topics that have any. */
List *
dead_letters_topics(const char *job)
{
	static CatalogQuery query = {
		"SELECT DISTINCT topic FROM kafka_source.dead_letters WHERE job = $1 ORDER BY topic"};
	Row params = job_params(job);

	return query_texts(&query, &params);
}

static Row
topic_params(const char *job, const char *topic)
{
	Row params = job_params(job);

	row_add_text(&params, topic);
	return params;
}

bool
dead_letters_exist(const char *job, const char *topic)
{
	static CatalogQuery query = {
		"SELECT FROM kafka_source.dead_letters"
		" WHERE job = $1 AND topic = $2 AND superseded_by IS NULL LIMIT 1"};
	Row params = topic_params(job, topic);

	return catalog_query(&query, &params).count > 0;
}

/* Locks the next batch of a topic's letters, in the order in which they failed. */
List *
dead_letters_lock(const char *job, const char *topic, int64 after_id)
{
	static CatalogQuery query = {
		"SELECT id, superseded_by IS NOT NULL, partition, kafka_offset, kafka_timestamp, key, value,"
		" headers FROM kafka_source.dead_letters WHERE job = $1 AND topic = $2 AND id > $3"
		" ORDER BY id LIMIT 100 FOR UPDATE"};
	Row params = topic_params(job, topic);
	QueryResult result;
	List *letters = NIL;

	row_add_int8(&params, after_id);
	result = catalog_query(&query, &params);
	for (int i = 0; i < result.count; i++)
	{
		Row row = result_row(&result, i);
		DeadLetter *letter = palloc0(sizeof(DeadLetter));

		letter->id = DatumGetInt64(row.values[0]);
		letter->superseded = DatumGetBool(row.values[1]);
		letter->message =
			(Message){.topic = topic,
					  .partition = DatumGetInt32(row.values[2]),
					  .offset = DatumGetInt64(row.values[3]),
					  .has_timestamp = !row.nulls[4],
					  .timestamp = row.nulls[4] ? 0 : DatumGetTimestampTz(row.values[4]),
					  .key = row.nulls[5] ? NULL : message_part_copy(row.values[5]),
					  .value = row.nulls[6] ? NULL : message_part_copy(row.values[6])};
		message_set_headers(&letter->message, row.values[7]);
		letters = lappend(letters, letter);
	}
	return letters;
}

/* Deletes the letters whose reason is NULL, and stores the reason of the others. */
void
dead_letters_resolve(const char *job, const char *topic, List *letters)
{
	static CatalogQuery query = {
		"WITH mended AS (DELETE FROM kafka_source.dead_letters d USING unnest($3, $4) AS n(id, reason)"
		"  WHERE job = $1 AND topic = $2 AND d.id = ANY ($3) AND d.id = n.id AND n.reason IS NULL)"
		" UPDATE kafka_source.dead_letters d SET reason = n.reason FROM unnest($3, $4) AS n(id, reason)"
		" WHERE job = $1 AND topic = $2 AND d.id = ANY ($3) AND d.id = n.id AND n.reason <> d.reason"};
	Row params = topic_params(job, topic);
	ColumnArrays arrays = {0};
	ListCell *cell;

	foreach(cell, letters)
	{
		DeadLetter *letter = lfirst(cell);
		Row row = {0};

		row_add_int8(&row, letter->id);
		row_add_text(&row, letter->reason);
		arrays_append(&arrays, &row);
	}
	row_add_arrays(&params, &arrays);
	catalog_query(&query, &params);
}

/*
 * Marks the letters that have the key of a later one of these messages (a list
 * of Message), so that a replay does not put an old value over a newer one.
 */
void
dead_letters_supersede(const char *job, const char *topic, List *messages)
{
	static CatalogQuery query = {
		"UPDATE kafka_source.dead_letters d SET superseded_by = n.kafka_offset"
		" FROM unnest($3, $4, $5) AS n(partition, key, kafka_offset)"
		" WHERE job = $1 AND topic = $2 AND superseded_by IS NULL"
		" AND (d.partition, d.key) = (n.partition, n.key) AND d.kafka_offset < n.kafka_offset"};
	Row params = topic_params(job, topic);
	ColumnArrays arrays = {0};
	ListCell *cell;

	if (messages == NIL)
		return;
	foreach(cell, messages)
	{
		const Message *message = lfirst(cell);
		Row row = {0};

		row_add_int4(&row, message->partition);
		row_add_pointer(&row, BYTEAOID, message->key);
		row_add_int8(&row, message->offset);
		arrays_append(&arrays, &row);
	}
	row_add_arrays(&params, &arrays);
	catalog_query(&query, &params);
}
