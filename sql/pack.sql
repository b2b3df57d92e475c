-- pack is a pure function.  A unit needs a topic, a partition, two watermarks and a size.
SET search_path = public, kafka_source;
CREATE FUNCTION unit(topic text, part integer, low bigint, high bigint, size float8)
    RETURNS work_unit LANGUAGE sql
    RETURN jsonb_populate_record(NULL::work_unit, jsonb_build_object('topic', topic,
        'partition', part, 'low_watermark', low, 'high_watermark', high, 'size', size));
CREATE FUNCTION shown(units work_unit[]) RETURNS text LANGUAGE sql
    RETURN (SELECT string_agg(format('%s/%s [%s,%s)', topic, partition, low_watermark,
                                     high_watermark), '  ') FROM unnest(units));
SELECT ARRAY[unit('a', 0, 0, 30, 30), unit('a', 1, 0, 20, 20), unit('b', 0, 0, 30, 30),
             unit('b', 1, 0, 20, 20), unit('c', 0, 0, 20, 20)] AS plan \gset

-- Largest first would give 70 and 50.
SELECT group_id, size, shown(units) FROM pack(:'plan', 2);

-- by_topic keeps topics together where the balance allows it.
SELECT group_id, size, shown(units) FROM pack(:'plan', 3, packer => 'BY_TOPIC');

-- A target size lowers the number of groups, and no group is without units.
SELECT count(*) FROM pack(:'plan', 5, target_group_size => 50);
SELECT count(*) FROM pack(:'plan', 5, target_group_size => 1000);
SELECT count(*) FROM pack(:'plan', 2147483647);

-- Empty units ride along.
SELECT group_id, size, shown(units)
FROM pack(:'plan'::work_unit[] || ARRAY[unit('c', 1, 7, 7, 0), unit('d', 0, 0, 0, 0)], 2);
SELECT group_id, size, shown(units) FROM pack(ARRAY[unit('a', 0, 5, 5, 0), unit('b', 0, 0, 0, 0)], 4);

-- split cuts a hot partition.  The slices share its size.
SELECT group_id, size, shown(units)
FROM pack(ARRAY[unit('hot', 0, 100, 200, 1000), unit('cold', 0, 0, 20, 200)], 3, split => true);

-- The largest offsets do not overflow.
SELECT group_id, size, shown(units)
FROM pack(ARRAY[unit('a', 0, 9223372036854775707, 9223372036854775807, 100)], 2, split => true);

-- No units make no groups.
SELECT count(*) FROM pack('{}', 4);
SELECT count(*) FROM pack(NULL, 4);

-- Bad input is refused, and the unit is named.
SELECT pack(:'plan', 0);
SELECT pack(:'plan', NULL);
SELECT pack(:'plan', 2, packer => 'by topic');
SELECT pack(:'plan', 2, packer => NULL);
SELECT pack(:'plan', 2, split => NULL);
SELECT pack(:'plan', 2, target_group_size => 0);
SELECT pack(ARRAY[unit('a', 3, 0, 10, -1)], 2);
SELECT pack(ARRAY[unit('a', 3, 0, 10, NULL)], 2);
SELECT pack(ARRAY[unit('a', 3, 0, 10, 'Infinity')], 2);
SELECT pack(ARRAY[unit('a', 3, 0, 10, 'NaN')], 2);
SELECT pack(ARRAY[unit('a', 3, 10, 9, 1)], 2);
SELECT pack(ARRAY[unit('a', 3, -1, 9, 1)], 2);
SELECT pack(ARRAY[unit(NULL, 3, 0, 10, 1)], 2);
SELECT pack(ARRAY[unit('a', 3, 0, 10, 1), NULL], 2);
SELECT pack(ARRAY[unit('a', 0, 0, 10, 1e308), unit('a', 1, 0, 10, 1e308)], 2);

DROP FUNCTION unit, shown;
