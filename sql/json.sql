-- Units and groups survive a trip through JSON, so a worker can be written in any language.
SET search_path = public, kafka_source;
CREATE TABLE plan OF work_unit;
INSERT INTO plan VALUES
    ('shop', 'orders', 0, 5, 9223372036854775807, 0.1::float8 + 0.2, 'resume', 5, 5, 0,
     9223372036854775807, 1, 'broker:9092', '{"nested": {"list": [1, null]}}', NULL,
     4503599627370495, 'cluster:topic'),
    ('shop', 'orders', 1, 7, 7, 0, 'unavailable', 7, 7, NULL, NULL, NULL, NULL, '{}',
     'it has "no" leader', 1, NULL);

SELECT jsonb_populate_record(NULL::work_unit, to_jsonb(plan)) = plan::work_unit AS via_jsonb,
       json_populate_record(NULL::work_unit, to_json(plan)) = plan::work_unit AS via_json
FROM plan;

-- pack keeps every field.
SELECT g.units = units.plan AS kept,
       jsonb_populate_record(NULL::work_group, to_jsonb(g)) = g AS via_jsonb,
       json_populate_record(NULL::work_group, to_json(g)) = g AS via_json
FROM (SELECT array_agg(plan::work_unit ORDER BY partition) FROM plan) AS units (plan),
     pack(units.plan, 1) AS g;

DROP TABLE plan;
