\echo Use "CREATE EXTENSION kafka_source" to load this file. \quit

CREATE SCHEMA kafka_source;
COMMENT ON SCHEMA kafka_source IS 'plans and loads Kafka topics exactly once';

