/*
 * ledger.c
 *	  The ledger: what became of every range of offsets.
 */
#include "postgres.h"

#include "store/ledger.h"

#define NEW_ROWS                                                                                   \
	"unnest($2, $3, $4, $5, $6, $7, $8, $9, $10)"                                                  \
	" AS n(topic, partition, low, high, kind, reason, messages, bytes, microseconds)"

static void
add_row(void *arg, LedgerKind kind, OffsetRange range)
{
	static const char *const kinds[] = {[LEDGER_LOADED] = "loaded",
										[LEDGER_SKIPPED] = "skipped",
										[LEDGER_LOST] = "lost",
										[LEDGER_REWOUND] = "rewound"};
	Ledger *ledger = arg;
	Amounts amounts = kind == LEDGER_LOADED ? ledger->amounts : UNKNOWN_AMOUNTS;
	Row row = {0};

	row_add_text(&row, ledger->topic);
	row_add_int4(&row, ledger->partition);
	row_add_int8(&row, range.low);
	row_add_int8(&row, range.high);
	row_add_text(&row, kinds[kind]);
	row_add_text(&row, ledger->reason);
	row_add_int8(&row, amounts.messages);
	row_add_int8(&row, amounts.bytes);
	row_add_int8(&row, amounts.microseconds);
	arrays_append(&ledger->rows, &row);
}

Ledger *
ledger_begin(void)
{
	Ledger *ledger = palloc0(sizeof(Ledger));

	ledger->sink = (LedgerSink){add_row, ledger};
	return ledger;
}

void
ledger_write(const char *job, const Ledger *ledger)
{
	static CatalogQuery query = {
		"INSERT INTO kafka_source.ledger (job, topic, partition, low_watermark, high_watermark,"
		" kind, reason, messages, bytes, duration)"
		" SELECT $1, topic, partition, low, high, kind, reason, messages, bytes,"
		" microseconds * interval '1 microsecond' FROM " NEW_ROWS};

	query_with_arrays(&query, job, &ledger->rows);
}

/*
 * Gives the rows that this transaction wrote without a number of bytes the
 * amounts of the same ranges among the readings, and lets the estimators learn
 * from them.  The transaction holds the locks on those watermarks already.
 */
void
ledger_complete(const char *job, const Ledger *readings)
{
	static CatalogQuery query = {
		"WITH completed AS ("
		" UPDATE kafka_source.ledger l SET messages = coalesce(l.messages, n.messages),"
		"  bytes = n.bytes,"
		"  duration = coalesce(l.duration, n.microseconds * interval '1 microsecond')"
		" FROM " NEW_ROWS
		" WHERE l.job = $1 AND l.recorded_at = now() AND l.kind = 'loaded' AND l.bytes IS NULL"
		"  AND (l.topic, l.partition, l.low_watermark, l.high_watermark)"
		"   = (n.topic, n.partition, n.low, n.high)"
		" RETURNING n.*, l.duration = n.microseconds * interval '1 microsecond' AS timed)"
		" UPDATE kafka_source.watermarks w"
		" SET avg_record_bytes = kafka_source.moving_average(avg_record_bytes, c.bytes),"
		"  avg_record_ms = kafka_source.moving_average(avg_record_ms, c.ms)"
		" FROM (SELECT topic, partition, (sum(bytes) / sum(high - low))::float8 AS bytes,"
		"   (sum(microseconds) FILTER (WHERE timed) / sum(high - low) / 1000)::float8 AS ms"
		"  FROM completed GROUP BY topic, partition) AS c"
		" WHERE w.job = $1 AND (w.topic, w.partition) = (c.topic, c.partition)"};

	query_with_arrays(&query, job, &readings->rows);
}
