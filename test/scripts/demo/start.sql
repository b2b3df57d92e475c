-- From here on a background worker loads each message as it arrives.
CREATE TABLE live (user_id integer, amount numeric, loaded_at time(3) DEFAULT clock_timestamp());
SELECT kafka_source.create_job('live', 'kafka', ARRAY['orders'], 'latest', target => 'live');
SELECT kafka_source.start('live');
