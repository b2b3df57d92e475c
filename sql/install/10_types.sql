-- The C builds these rows by position; src/util/rows.c lists the fields that it expects.

CREATE TYPE kafka_source.work_unit AS (
    job text,
    topic text,
    partition integer,
    low_watermark bigint,
    high_watermark bigint,
    size float8,
    reason text,
    previous_offset bigint,
    start_offset bigint,
    earliest_offset bigint,
    latest_offset bigint,
    leader_id integer,
    leader_host text,
    properties jsonb,
    error text,
    epoch bigint,
    topic_id text
);
COMMENT ON TYPE kafka_source.work_unit IS 'the offsets [low_watermark, high_watermark) of a partition';

CREATE TYPE kafka_source.work_group AS (
    group_id bigint,
    size float8,
    units kafka_source.work_unit[]
);
COMMENT ON TYPE kafka_source.work_group IS 'the work units of one worker';

CREATE TYPE kafka_source.header AS (name text, value bytea);
COMMENT ON TYPE kafka_source.header IS 'a header of a Kafka message';

CREATE TYPE kafka_source.message AS (
    topic text,
    partition integer,
    kafka_offset bigint,
    kafka_timestamp timestamptz,
    key bytea,
    value bytea,
    headers kafka_source.header[]
);
COMMENT ON TYPE kafka_source.message IS 'a Kafka message';

