--
-- Helpers of the load_* tests, which need no Kafka: they put messages among the dead letters, and
-- have them replayed.
--
CREATE SCHEMA load_test;

CREATE TYPE load_test.message AS (key bytea, value bytea);

-- Loads messages at offsets from 1 on, and returns those that are rejected.
CREATE FUNCTION load_test.load_raw(
    target text, messages load_test.message[], options jsonb DEFAULT '{}')
    RETURNS TABLE (rejected bigint, reason text)
    LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    CREATE SERVER load_test FOREIGN DATA WRAPPER kafka_source
        OPTIONS (bootstrap_servers '127.0.0.1:1');
    PERFORM kafka_source.create_job(
        'load_test', 'load_test', '{events}', target => target, options => options);
    INSERT INTO kafka_source.dead_letters (job, topic, partition, kafka_offset, key, value, reason)
        SELECT 'load_test', 'events', 0, ordinality, key, value, ''
        FROM unnest(messages) WITH ORDINALITY;
    PERFORM kafka_source.replay_dead_letters('load_test');
    RETURN QUERY SELECT d.kafka_offset, d.reason FROM kafka_source.dead_letters d
        WHERE job = 'load_test' ORDER BY id;
    PERFORM kafka_source.drop_job('load_test');
    DROP SERVER load_test;
END $$;

-- The same for values that are text, without keys.
CREATE FUNCTION load_test.load(target text, messages text[], options jsonb DEFAULT '{}')
    RETURNS TABLE (rejected bigint, reason text)
    LANGUAGE sql AS $$
    SELECT * FROM load_test.load_raw(
        target,
        ARRAY(SELECT (NULL, convert_to(m, 'UTF8'))::load_test.message FROM unnest(messages) m),
        options)
$$;

-- What becomes of each JSON value in a column of a type.
CREATE FUNCTION load_test.convert(type text, inputs text[], options jsonb DEFAULT '{}')
    RETURNS TABLE (input text, result text)
    LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE load_test.converted (kafka_offset bigint, v %s)', type);
    CREATE TABLE load_test.rejections AS SELECT * FROM load_test.load(
        'load_test.converted', ARRAY(SELECT format('{"v": %s}', i) FROM unnest(inputs) i), options);
    RETURN QUERY EXECUTE $query$
        SELECT i, coalesce(v::text, replace(reason, 'column "v":', 'refused:'), 'NULL')
        FROM unnest($1) WITH ORDINALITY AS inputs (i, n)
        LEFT JOIN load_test.converted ON kafka_offset = n
        LEFT JOIN load_test.rejections ON rejected = n
        ORDER BY n $query$ USING inputs;
    DROP TABLE load_test.converted, load_test.rejections;
END $$;
