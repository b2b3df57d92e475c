-- advance records units as done.  These are built by hand, so no Kafka is needed.
SET search_path = public, kafka_source;
CREATE SERVER kafka FOREIGN DATA WRAPPER kafka_source OPTIONS (bootstrap_servers '127.0.0.1:9092');
SELECT create_job('shop', 'kafka', ARRAY['orders']);

-- The unit [low, high) of a plan that saw the position "previous" and began at "start".
CREATE FUNCTION unit(low bigint, high bigint, previous bigint, start bigint, earliest bigint = 0)
    RETURNS work_unit LANGUAGE sql
    RETURN jsonb_populate_record(NULL::work_unit, jsonb_build_object(
        'job', 'shop', 'topic', 'orders', 'partition', 0, 'low_watermark', low,
        'high_watermark', high, 'previous_offset', previous, 'start_offset', start,
        'earliest_offset', earliest,
        'epoch', coalesce((SELECT epoch FROM watermarks), (SELECT epoch FROM jobs))));
CREATE VIEW watermark AS SELECT next_offset, done_ahead FROM watermarks;

-- A first position is stored even by an empty unit.
SELECT advance(unit(10, 10, NULL, 10));
TABLE watermark;

-- A unit is done once.  With if_not_done, a retry is harmless.
SELECT advance(unit(10, 20, 10, 10), messages => 9, bytes => 900, duration => '2 s');
SELECT advance(unit(10, 20, 10, 10));
\echo :LAST_ERROR_SQLSTATE
SELECT advance(unit(10, 20, 10, 10), if_not_done => true);
SELECT advance(unit(15, 25, 15, 15), if_not_done => true);

-- Slices finish in any order.  Amounts are those of all the units together.
SELECT advance(ARRAY[unit(50, 70, 20, 20), unit(30, 40, 20, 20)], messages => 30, bytes => 100);
TABLE watermark;
SELECT advance(unit(20, 30, 20, 20));
TABLE watermark;

-- A jump forward records what it passes over, less what is done.
SELECT advance(unit(100, 110, 40, 100, earliest => 80));
TABLE watermark;

-- An empty unit without a jump writes nothing.
BEGIN;
SELECT advance(unit(110, 110, 110, 110));
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- A rewind makes the units stale that were planned before it.
SELECT unit(110, 120, 110, 110) AS earlier, unit(90, 95, 110, 90) AS rewind \gset
SELECT advance(:'rewind'::work_unit);
SELECT advance(:'rewind'::work_unit, if_not_done => true);
SELECT advance(:'earlier'::work_unit);

-- Offsets go up to the top of bigint.
SELECT advance(unit(96, 9223372036854775807, 95, 95));

-- No units do nothing, and bad ones are refused.
SELECT advance('{}'::work_unit[]), advance(NULL::work_unit[]);
SELECT advance(NULL::work_unit);
SELECT advance(unit(95, 96, 95, NULL));
SELECT advance(unit(95, 96, 95, 96));
SELECT advance(ARRAY[unit(95, 96, 95, 95), unit(95, 96, 95, 95)]);
SELECT advance(unit(95, 96, 95, 95), bytes => -1);
SELECT advance(unit(95, 96, 95, 95), if_not_done => NULL);
SET IntervalStyle = postgres;
SELECT advance(unit(95, 96, 95, 95), duration => '-1 s');
BEGIN READ ONLY;
SELECT advance(unit(95, 96, 95, 95));
ROLLBACK;

-- The ledger accounts for every offset since the first position.
TABLE watermark;
SELECT low_watermark, high_watermark, kind, messages, bytes, duration FROM ledger ORDER BY id;

-- A unit does not outlive its job.
SELECT drop_job('shop'), create_job('shop', 'kafka', ARRAY['orders']);
SELECT unit(0, 10, NULL, 0) AS first \gset
SELECT drop_job('shop'), create_job('shop', 'kafka', ARRAY['orders']);
SELECT advance(:'first'::work_unit);

DROP VIEW watermark;
DROP FUNCTION unit;
SELECT drop_job('shop');
DROP SERVER kafka;
