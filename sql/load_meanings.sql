--
-- "as" says what a number or a string stands for.  No hint leads to a wrong value.
--
SET search_path = load_test;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = 'Europe/Berlin';
\pset format unaligned
\pset fieldsep '  =>  '
\pset tuples_only on

CREATE FUNCTION meant(type text, meaning text, VARIADIC inputs text[])
    RETURNS TABLE (input text, result text) LANGUAGE sql AS $$
    SELECT * FROM convert(type, inputs, format('{"columns": {"v": {"as": "%s"}}}', meaning)::jsonb)
$$;

-- Numbers that count from 1970.
SELECT * FROM meant('date', 'epoch_days', '19791', '"19791"', '-1', '2932896', '2932897', '1.5',
    'null', '"2024-03-09"', 'true', 'NaN');
SELECT * FROM meant('timestamptz', 'epoch_days', '19791');
SELECT * FROM meant('timestamptz', 'epoch_s', '1709993107', '1.709993107e9', '"20240309"',
    '1709993107000', '1709993107000000000', '-1e12', '1e400');
SELECT * FROM meant('timestamp', 'epoch_ns', '1709993107123456789', '-1500', '1e19');
SELECT * FROM meant('date', 'epoch_ms', '1709942400000', '1709993107000', '19791');
SELECT * FROM meant('text', 'epoch_us', '1709993107000001');
SELECT * FROM meant('jsonb', 'epoch_days', '19791');
SELECT * FROM meant('date[]', 'epoch_days', '[19791, null]', '[[2024, 3, 9]]');

-- Or from zero.
SELECT * FROM meant('time', 'epoch_ms', '50707500', '86400001', '-1');
SELECT * FROM meant('time(0)', 'epoch_ms', '1500');
SELECT * FROM meant('interval', 'epoch_us', '-3020399000000', '"1500"', '1e30');
SELECT * FROM meant('interval', 'epoch_days', '3');

-- Bytes.
SELECT * FROM meant('bytea', 'base64', '"AQID/w=="', '"AQID_w"', '"AQID\r\n/w=="', '""', '"A"', '"*"', '1');
SELECT * FROM meant('bytea', 'hex', '"0102FF"', '"0x0102ff"', '"\\x01"', '"010"');
SELECT * FROM meant('bytea[]', 'base64', '["AQ==", "Ag=="]');
SELECT * FROM meant('text', 'base64', '"w6k="', '"/w=="');
SELECT * FROM meant('uuid', 'base64', '"oO68mZwLTvi7bWu5vTgKEQ=="');
SELECT * FROM meant('jsonb', 'base64', '"eyJhIjoxfQ=="');

-- Connect's decimals.
SELECT * FROM meant('numeric', 'decimal(2)', '"MDk="', '"z8c="', '"AA=="', '"/w=="', '"gA=="',
    '"AQAAAAAAAAAAAAAAAAAAAAA="', '123.45', '""');
SELECT * FROM meant('integer', 'decimal(-2)', '"BQ=="', '"AA=="');
SELECT * FROM meant('numeric(5, 1)', 'decimal(2)', '"MDk="');

-- JSON in a string.
CREATE TYPE spot AS (x integer, y integer);
SELECT * FROM meant('jsonb', 'json', '"{\"a\": 1}"', '{"a": 1}', '"null"', '"{"');
SELECT * FROM meant('spot', 'json', '"{\"x\": 1}"');
SELECT * FROM meant('integer[]', 'json', '"[1, 2]"', '["1", 2]');

-- An empty string may be null, except in text.
CREATE TABLE blanks (n integer DEFAULT 0, t text, c char(1), d date, j jsonb, a integer[], s spot, e date);
SELECT * FROM load('blanks', ARRAY[
    '{"n": "", "t": "", "c": "", "d": "", "j": "", "a": [""], "s": {"x": ""}, "e": ""}', '{"n": " "}'],
    '{"empty_is_null": true, "columns": {"e": {"as": "epoch_days"}}}');
SELECT to_jsonb(blanks) FROM blanks;
