-- What the cluster holds.
SELECT * FROM kafka_source.topics('kafka') ORDER BY topic;
