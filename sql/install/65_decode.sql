CREATE FUNCTION kafka_source.decode_value(server text, message kafka_source.message) RETURNS jsonb
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'ks_decode_value';
COMMENT ON FUNCTION kafka_source.decode_value IS
    'the value of a message as JSON, decoded by its schema in the server''s registry';

CREATE FUNCTION kafka_source.decode_key(server text, message kafka_source.message) RETURNS jsonb
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'ks_decode_key';
COMMENT ON FUNCTION kafka_source.decode_key IS
    'the key of a message as JSON, decoded by its schema in the server''s registry';
