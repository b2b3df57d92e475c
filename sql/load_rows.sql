--
-- Several rows from one message.
--
SET search_path = load_test;
\pset format unaligned
\pset null NULL

-- Names match the element's fields.  Paths start at the message, or with $row at the element.
CREATE TABLE lines (kafka_offset bigint, order_id integer, sku text, qty integer DEFAULT 1, size text);
SELECT * FROM load('lines', ARRAY[
    '{"id": 1, "sku": "no", "items": [{"sku": "a", "qty": 2}, {"SKU": "b", "box": {"size": "L"}}]}',
    '{"id": 2, "items": []}', '{"id": 3, "items": null}', NULL,
    '{"id": 5}', '{"id": 6, "items": {"sku": "c"}}', '{"id": 7, "items": "[]"}', '[]', 'hello'],
    '{"rows": "$.items[*]", "columns": {"order_id": "$.id", "size": "$row.box.size"}}');
TABLE lines;

-- An element that gives nothing is bad, though the message gives a column.
TRUNCATE lines;
SELECT * FROM load('lines', ARRAY['{"id": 1, "items": [{"other": 1}]}', '{"id": 2, "items": [7]}'],
    '{"rows": "items", "columns": {"order_id": "id"}}');

-- A message may be the array, and an element may be a scalar.
CREATE TABLE tags (tag text, first text);
SELECT * FROM load('tags', ARRAY['["a", null, 3, {"b": 1}]'],
    '{"rows": "$", "columns": {"tag": "$row", "first": "$[0]"}}');
TABLE tags;

-- The message's key is not that of an element, whole or by a field of the same name.
CREATE TABLE parts (id integer PRIMARY KEY, name text);
SELECT * FROM load_raw('parts', ARRAY[('1', '{"parts": [{"id": 7, "name": "seven"}]}'),
    ('7', '{"parts": [{"name": "whole"}]}'), ('{"id": 7}', '{"parts": [{"name": "field"}]}')]::message[],
    '{"rows": "parts", "write_mode": "upsert"}');
TABLE parts;

-- It may give one column of a longer key.
CREATE TABLE kits (kit integer, id integer, PRIMARY KEY (kit, id));
SELECT * FROM load_raw('kits', ARRAY[('{"kit": 1}', '[{"id": 7}, {"id": 8}]')]::message[],
    '{"rows": "$", "write_mode": "upsert"}');
TABLE kits;

-- The rows of a message are loaded or set aside together.
TRUNCATE lines;
SELECT * FROM load('lines', ARRAY['[{"sku": "a"}, {"sku": "b", "qty": "x"}]', '[{"sku": "c"}]'],
    '{"rows": "$"}');
TABLE lines;
