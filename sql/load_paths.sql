--
-- Paths that start outside the value, and the checks on options that hold paths.
--
SET search_path = load_test;
SET DateStyle = ISO;
\pset format unaligned
\pset null NULL

-- A header is text, or JSON to step into.  Its name may have dots, and the last of a name counts.
CREATE TABLE traced (trace text DEFAULT 'none', hops integer, who text, meta jsonb, raw bytea, at date);
CREATE SERVER headers FOREIGN DATA WRAPPER kafka_source OPTIONS (bootstrap_servers '127.0.0.1:1');
SELECT kafka_source.create_job('headers', 'headers', '{events}', target => 'traced', options => '{
    "columns": {"trace": "$headers.trace.id", "hops": "$headers.hops", "who": "$headers.meta.user",
                "meta": "$headers.tag", "raw": "$headers.raw",
                "at": {"path": "$headers.day", "as": "epoch_days"}}}');
INSERT INTO kafka_source.dead_letters (job, topic, partition, kafka_offset, value, headers, reason)
    SELECT 'headers', 'events', 0, n, '{}', headers, '' FROM (VALUES
        (1, ARRAY[('trace.id', 'old'), ('trace.id', '{abc}'), ('hops', '3'), ('tag', 'plain'),
                  ('meta', '{"user": "ada"}'), ('raw', '\000\377'), ('day', '19791')]
                ::kafka_source.header[]),
        (2, ARRAY[('trace.id', NULL), ('tag', '[1]')]::kafka_source.header[]),
        (3, '{}')) AS messages (n, headers);
SELECT kafka_source.replay_dead_letters('headers');
TABLE traced;

-- JSON has no schema, but may have a field $schema.
CREATE TABLE kinds (kind text);
SELECT * FROM load('kinds', ARRAY['{"$schema": "/page/1.0"}'], '{"columns": {"kind": "$schema"}}');
TABLE kinds;

-- Options are checked when they are set, and stored in one spelling.
SELECT kafka_source.alter_job('headers', options => '{"rows": "key.items"}');
SELECT kafka_source.alter_job('headers', options => '{"time_zone": "CET+1"}');
SELECT kafka_source.alter_job('headers', options => '{"columns": {"at": {"as": "epoch_day"}}}');
SELECT kafka_source.alter_job('headers', options => '{"columns": {"at": {"from": "day"}}}');
SELECT kafka_source.alter_job('headers', options => '{"columns": {"at": "$headers"}}');
SELECT kafka_source.alter_job('headers', options => '{"columns": {"at": {"Path": " day "},
    "hops": {"AS": " Decimal( 2 )", "path": null}}}');
SELECT options -> 'columns' FROM kafka_source.jobs WHERE job = 'headers';
SELECT kafka_source.drop_job('headers');
DROP SERVER headers;

-- Many paths share the containers that they lead through, and find the last of a repeated field.
SELECT format('CREATE TABLE shared (%s)', string_agg(format('c%s integer', n), ', ')) AS shared,
       jsonb_build_object('columns', jsonb_object_agg('c' || n, format('in.f%s.int', n))) AS options
    FROM generate_series(1, 60) n \gset
:shared;
SELECT * FROM load('shared', ARRAY(
    SELECT format('{"in": {"f60": 0, %s}}', string_agg(format('"f%s": {"int": %s}', n, n), ', '))
    FROM generate_series(1, 3) m, generate_series(m, 60, m) n
    GROUP BY m), :'options');
SELECT count(value) AS given, count(*) FILTER (WHERE key <> 'c' || value) AS wrong
    FROM shared, jsonb_each_text(to_jsonb(shared));
