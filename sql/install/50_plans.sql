CREATE FUNCTION kafka_source.work_units(job text, max_messages bigint DEFAULT NULL)
    RETURNS SETOF kafka_source.work_unit
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_work_units';
COMMENT ON FUNCTION kafka_source.work_units IS
    'plans what is new in each partition; writes nothing';

CREATE FUNCTION kafka_source.pack(
    units kafka_source.work_unit[], max_groups integer, packer text DEFAULT 'balanced',
    target_group_size float8 DEFAULT NULL, split boolean DEFAULT false)
    RETURNS SETOF kafka_source.work_group
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_pack';
COMMENT ON FUNCTION kafka_source.pack IS
    'divides units among groups so that the heaviest is light';

CREATE FUNCTION kafka_source.work_groups(job text, max_groups integer DEFAULT NULL)
    RETURNS SETOF kafka_source.work_group
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_work_groups';
COMMENT ON FUNCTION kafka_source.work_groups IS
    'plans and packs, by the job''s options; writes nothing';

CREATE FUNCTION kafka_source.advance(
    units kafka_source.work_unit[], messages bigint DEFAULT NULL, bytes bigint DEFAULT NULL,
    duration interval DEFAULT NULL, if_not_done boolean DEFAULT false)
    RETURNS bigint
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_advance';
COMMENT ON FUNCTION kafka_source.advance(kafka_source.work_unit[], bigint, bigint, interval, boolean) IS
    'records units as done, and returns the number of offsets; raises 40001 for a stale unit';

CREATE FUNCTION kafka_source.advance(
    unit kafka_source.work_unit, messages bigint DEFAULT NULL, bytes bigint DEFAULT NULL,
    duration interval DEFAULT NULL, if_not_done boolean DEFAULT false)
    RETURNS bigint
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_advance';
COMMENT ON FUNCTION kafka_source.advance(kafka_source.work_unit, bigint, bigint, interval, boolean) IS
    'records a unit as done, and returns the number of offsets; raises 40001 for a stale unit';

CREATE FUNCTION kafka_source.take(job text, max_messages bigint DEFAULT NULL)
    RETURNS SETOF kafka_source.work_unit
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_take';
COMMENT ON FUNCTION kafka_source.take IS
    'plans and advances the whole plan, whichever rows the query keeps';

CREATE FUNCTION kafka_source.moving_average(average float8, sample float8) RETURNS float8
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_moving_average';
COMMENT ON FUNCTION kafka_source.moving_average IS 'how the estimators learn from one more load';

