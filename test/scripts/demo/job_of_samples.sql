-- A job follows topics, by name or by regular expression.
SELECT kafka_source.create_job('shop', 'kafka', ARRAY['orders', 'clicks.*']);
