--
-- Which part of a message goes into which column.
--
SET search_path = load_test;
\pset format unaligned
\pset null NULL

-- The field of the same name, else the one that differs in case and underscores, else the default.
CREATE TABLE users (kafka_offset bigint, user_id integer, "Full Name" text DEFAULT 'nobody');
SELECT * FROM load('users', ARRAY[
    '{"user_id": 1, "Full Name": "Ada", "extra": {"user_id": 0}}',
    '{"full name": "Bo", "userId": 2}',
    '{"userId": 0, "USER_ID": 0, "user_id": 3}',
    '{"user_id": 0, "user\u005fid": 4, "Full Name": null}',
    '{"userId": 0, "UserID": 0}',
    '{"other": 0}', '{}', '[{"user_id": 0}]', '7', 'null']);
TABLE users;

-- How JSON is laid out does not matter.  A tombstone is passed over.
TRUNCATE users;
SELECT * FROM load('users', ARRAY[
    U&'\FEFF{"user_id": 1}', E'{"user_id": 2}\r\n', E' {\n\t"user_id" : 3\n}\n', NULL]);
TABLE users;

-- What is not JSON in UTF-8 is rejected.
SELECT * FROM load('users', ARRAY['', '{"user_id": 1', '{"user_id": 1}{"user_id": 2}', 'hello']);
SELECT * FROM load_raw('users', ARRAY[
    (NULL, '{"user_id": 1, "x": "\351"}'), (NULL, '{"user_id": 1}\000')]::message[]);

-- JSON may be 256 levels deep.
CREATE TABLE documents (kafka_value jsonb);
CREATE FUNCTION nested(depth integer) RETURNS text LANGUAGE sql
    RETURN '{"user_id": 1, "x": ' || repeat('[', depth - 1) || repeat(']', depth - 1) || '}';
SELECT * FROM load('users', ARRAY[nested(256), nested(257), nested(1000000)]);
SELECT * FROM load('documents', ARRAY[nested(256), nested(257), nested(1000000)]);

-- Paths lead into the value or the key.
CREATE TABLE paths (city text, second integer DEFAULT -1, tenant text, whole_key jsonb);
SELECT * FROM load_raw('paths', ARRAY[
    ('{"tenant": "a"}', '{"address": {"home town": "Oslo"}, "ids": [1, 2], "city": "no"}'),
    (NULL, '{"address": {"home town": "Rome"}, "ids": [1]}'),
    ('{"tenant": "b"}', '{"address": 1}')]::message[],
    '{"columns": {"city": "$.address[''home town'']", "second": "ids[1]", "tenant": "key.tenant",
                  "whole_key": "key"}}');
TABLE paths;
\set VERBOSITY terse
SELECT * FROM load('paths', ARRAY['{}'], '{"columns": {"citty": "a"}}');

-- A table with kafka_value takes tombstones, and messages that match no field.
CREATE TABLE raw (n serial, kafka_key text, kafka_value bytea);
SELECT * FROM load_raw('raw',
    ARRAY[('k', '\377\000'), ('', ''), (NULL, NULL), ('k', '{"a":1}'), ('\377', '')]::message[]);
TABLE raw;

-- A path is followed there too, whatever the value starts with.
CREATE TABLE firsts (first integer DEFAULT -1, kafka_value json);
SELECT * FROM load('firsts', ARRAY['[7, 8]', '[]'], '{"columns": {"first": "$[0]"}}');
TABLE firsts;
