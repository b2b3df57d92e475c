--
-- A JSON value arrives whole in its column, or is refused.
--
SET search_path = load_test;
\pset format unaligned
\pset fieldsep '  =>  '
\pset tuples_only on

-- Numbers stay exact.
SELECT * FROM convert('smallint', ARRAY['32767', '-32768', '32768', '1.0', '1e2', '1.5', '"12"',
    '""', 'true', 'null']);
SELECT * FROM convert('bigint', ARRAY['9007199254740993', '9223372036854775807',
    '-9223372036854775808', '9223372036854775808', '1e19']);
SELECT * FROM convert('numeric', ARRAY['0.1000000000000000000000000001', '1.50', '1E+3', '"NaN"']);
SELECT * FROM convert('numeric(5, 2)', ARRAY['1.5', '1.500', '1.505', '15e-3', '1000']);
SELECT * FROM convert('float8', ARRAY['0.1', '1e999', '1e-999']);
SET lc_monetary = 'C';
SELECT * FROM convert('money', ARRAY['1.5', '"1234.56"', '1.005']);

-- Text is never cut.
SELECT * FROM convert('text', ARRAY['"a\"b\\"', '"\u00e9\ud83d\ude00"', '""', '1.50', 'false',
    '{"a": [1]}', '"a\u0000b"']);
SELECT * FROM convert('varchar(3)', ARRAY['"äöü"', '"abcd"', '"abc "']);
SELECT * FROM convert('"char"', ARRAY['"a"', '"ab"']);
SELECT result FROM convert('name', ARRAY[format('"%s"', repeat('n', 64))]);
SELECT * FROM convert('boolean', ARRAY['true', 'false', '"yes"', '0', '2']);
SELECT * FROM convert('uuid', ARRAY['"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"', '"a0ee"']);
SELECT * FROM convert('jsonb', ARRAY['{"b": 1.10, "a": null}', '"text"', 'null', '["\u0000"]']);
SELECT * FROM convert('json', ARRAY['{"b":1,  "b":2}']);

-- Enums and domains.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN price AS numeric(4, 2) NOT NULL CHECK (VALUE > 0);
SELECT * FROM convert('mood', ARRAY['"glad"', '"Glad"']);
SELECT * FROM convert('price', ARRAY['1.5', '0', '1.555', 'null']);

-- Arrays, also as PostgreSQL writes them.
SELECT * FROM convert('integer[]', ARRAY['[1, null, 3]', '[]', '[[1, 2], [3, 4]]', '[[], []]',
    '[[1], [2, 3]]', '[1, [2]]', '[[1], 2]', '[[[[[[[1]]]]]]]', '[1.5]', '"{{1},{NULL}}"', '"{}"']);
SELECT * FROM convert('numeric(4, 2)[]', ARRAY['[1.5]', '[1.555]', '"{1.555}"']);
SELECT * FROM convert('price[]', ARRAY['[1, 2]', '[1, null]']);
SELECT * FROM convert('mood[]', ARRAY['["sad", "glad"]']);
SELECT * FROM convert('jsonb[]', ARRAY['[[1], {"a": 2}]']);

-- Nested objects.
CREATE TYPE item AS (item_id integer, cost numeric(4, 2), tags text[]);
SELECT * FROM convert('item', ARRAY['{"itemId": 1, "tags": ["a"], "more": 0}', '{}', '{"x": 1}',
    '{"cost": 1.555}', '"(1,1.555,)"']);
SELECT * FROM convert('item[]', ARRAY['[{"item_id": 1}, null, {"cost": 2}]']);

-- Python's NaN and Infinity are floats.  They do no harm in a field that has no column.
SELECT * FROM convert('float8', ARRAY['NaN', 'Infinity', '-Infinity', '1, "x": [NaN]', 'nan',
    'NaN, "x": tru']);
SELECT * FROM convert('numeric[]', ARRAY['[NaN, -Infinity]']);
SELECT * FROM convert('integer', ARRAY['NaN']);
SELECT * FROM convert('jsonb', ARRAY['NaN', '{"a": Infinity}', '"NaN"']);

-- Bytes as arrays, with or without a sign, and as Node writes them.
SELECT * FROM convert('bytea', ARRAY['[1,2,255]', '[1,2,-1]', '[]', '{"type":"Buffer","data":[1,2]}',
    '"\\x0102"', '"AQID/w=="', '[256]', '["a"]']);
SELECT * FROM convert('bytea[]', ARRAY['[[1,2],[],[3]]']);

-- jsonb is what a cast makes of the same text.
CREATE TABLE casts (kafka_offset integer, kafka_value jsonb);
CREATE TABLE texts AS SELECT * FROM unnest(ARRAY['1e2', '-0.0', '"\u00e9\ud83d\ude00\/"', 'null', ' true ',
    '{}', '[]', '[[], {}, [[null]], "", 1.50]', '{"b": 1, "a": {"x": [1], "x": 2}, "b": {"": false}}',
    '{"aa": 1, "b": 2, "\u0061a": 3, "é": "\n"}',
    (SELECT json_object_agg(n % 70, ARRAY[n, -n])::text FROM generate_series(1, 100) n)])
    WITH ORDINALITY AS texts (json, kafka_offset);
SELECT * FROM load('casts', ARRAY(SELECT json FROM texts ORDER BY kafka_offset) ||
    ARRAY['"\ud83d"', '{"\u0000": 1}', '1e1000000']);
SELECT count(*), bool_and(kafka_value::text = json::jsonb::text) FROM casts JOIN texts USING (kafka_offset);
