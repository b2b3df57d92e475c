CREATE FUNCTION kafka_source.topics(server text)
    RETURNS TABLE (topic text, partitions integer, is_internal boolean)
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_topics';
COMMENT ON FUNCTION kafka_source.topics IS
    'lists the topics of a cluster';

CREATE FUNCTION kafka_source.partition_offsets(
    server text, topics text[] DEFAULT NULL, at_time timestamptz DEFAULT NULL)
    RETURNS TABLE (topic text, partition integer, leader_id integer, leader_host text,
                   earliest_offset bigint, latest_offset bigint, offset_at bigint, error text)
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_partition_offsets';
COMMENT ON FUNCTION kafka_source.partition_offsets IS
    'the offsets of each partition, and the first at or after a time';

CREATE FUNCTION kafka_source.peek(
    server text, topic text, last integer DEFAULT 10, since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL)
    RETURNS TABLE (partition integer, kafka_offset bigint, kafka_timestamp timestamptz, key text,
                   value text, headers jsonb)
    LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 10 AS 'MODULE_PATHNAME', 'ks_peek';
COMMENT ON FUNCTION kafka_source.peek IS
    'the last messages of a topic, decoded and readable';

CREATE FUNCTION kafka_source.check_server(server text)
    RETURNS TABLE (name text, ok boolean, detail text)
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_check_server';
COMMENT ON FUNCTION kafka_source.check_server IS
    'tests a connection step by step, and says why it fails';

CREATE FUNCTION kafka_source.validator(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_validator';
COMMENT ON FUNCTION kafka_source.validator IS
    'checks the options of a server, a user mapping or a foreign table';

CREATE FUNCTION kafka_source.wrapper_handler() RETURNS fdw_handler
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_wrapper_handler';
COMMENT ON FUNCTION kafka_source.wrapper_handler IS 'reads a topic as a foreign table';

