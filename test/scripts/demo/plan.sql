-- What the cluster holds.
SELECT * FROM kafka_source.topics('kafka') ORDER BY topic;

-- A job follows topics, by name or by pattern.
SELECT kafka_source.create_job('shop', 'kafka', :'topics');

-- The plan: what is new, per partition.
SELECT topic, partition, low_watermark, high_watermark, size, reason
FROM kafka_source.work_units('shop');

-- The same, packed for three workers.
SELECT group_id, size,
       (SELECT string_agg(topic || '/' || partition, ' ') FROM unnest(units)) AS partitions
FROM kafka_source.work_groups('shop', max_groups => 3);
