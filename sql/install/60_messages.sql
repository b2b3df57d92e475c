CREATE FUNCTION kafka_source.messages_support(internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_messages_support';
COMMENT ON FUNCTION kafka_source.messages_support IS
    'planner support for the functions that return messages';

CREATE FUNCTION kafka_source.read(units kafka_source.work_unit[])
    RETURNS SETOF kafka_source.message SUPPORT kafka_source.messages_support
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_read';
COMMENT ON FUNCTION kafka_source.read(kafka_source.work_unit[]) IS
    'the messages of units, in offset order within a partition; moves nothing';

CREATE FUNCTION kafka_source.read(unit kafka_source.work_unit)
    RETURNS SETOF kafka_source.message SUPPORT kafka_source.messages_support
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_read';
COMMENT ON FUNCTION kafka_source.read(kafka_source.work_unit) IS
    'the messages of a unit, in offset order; moves nothing';

CREATE FUNCTION kafka_source.read_range(
    server text, topic text, "partition" integer, low bigint, high bigint)
    RETURNS SETOF kafka_source.message SUPPORT kafka_source.messages_support
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_read_range';
COMMENT ON FUNCTION kafka_source.read_range IS
    'the messages at the offsets [low, high) of a partition; needs no job';

CREATE FUNCTION kafka_source.consume(job text, max_messages bigint DEFAULT NULL)
    RETURNS SETOF kafka_source.message SUPPORT kafka_source.messages_support
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_consume';
COMMENT ON FUNCTION kafka_source.consume IS
    'the new messages; advances past all of them, whichever rows the query keeps';

