\echo Use "CREATE EXTENSION kafka_source" to load this file. \quit

CREATE SCHEMA kafka_source;
COMMENT ON SCHEMA kafka_source IS 'plans and loads Kafka topics exactly once';

CREATE FUNCTION kafka_source.validator(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'ks_validator';
COMMENT ON FUNCTION kafka_source.validator IS 'checks the options of a server or a user mapping';

CREATE FOREIGN DATA WRAPPER kafka_source VALIDATOR kafka_source.validator;
COMMENT ON FOREIGN DATA WRAPPER kafka_source IS 'each server is a Kafka cluster';

