
CREATE PROCEDURE kafka_source.follow(job text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'ks_follow';
COMMENT ON PROCEDURE kafka_source.follow IS
    'loads messages as they arrive, until it is cancelled';

CREATE FUNCTION kafka_source.start(job text, workers integer DEFAULT 1)
    RETURNS void
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_start';
COMMENT ON FUNCTION kafka_source.start IS
    'has background workers follow a job, from the commit on';

CREATE FUNCTION kafka_source.stop(job text)
    RETURNS void
    LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'ks_stop';
COMMENT ON FUNCTION kafka_source.stop IS
    'ends a job''s background workers';
