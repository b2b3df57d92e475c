-- The plan: the new offsets of each partition. Their size is the number of messages, and the reason
-- "bootstrap" says that the partition has no stored position yet.
SELECT topic, partition, low_watermark, high_watermark, size, reason
FROM kafka_source.work_units('shop');

-- The same, packed for three workers.
SELECT group_id, size,
       (SELECT string_agg(topic || '/' || partition, ' ') FROM unnest(units)) AS partitions
FROM kafka_source.work_groups('shop', max_groups => 3);
