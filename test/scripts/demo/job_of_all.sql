-- A job follows topics, by name or by regular expression. This one takes all.
SELECT kafka_source.create_job('shop', 'kafka', ARRAY['.*']);
