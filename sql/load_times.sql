--
-- Times are read in their usual spellings, and never guessed.
--
SET search_path = load_test;
SET DateStyle = 'ISO, DMY';
SET IntervalStyle = postgres;
SET TimeZone = 'Europe/Berlin';
\pset format unaligned
\pset fieldsep '  =>  '
\pset tuples_only on

-- All of these are one moment.  Without a zone, a time is in the session's, as under INSERT.
SELECT result, count(*) FROM convert('timestamptz', ARRAY[
    '"2024-01-02T03:04:05.5Z"', '"2024-01-02t03:04:05.500z"', '"2024-01-02 03:04:05.5+00"',
    '"2024-01-02T08:34:05.500000+05:30"', '"2024-01-01T19:04:05.5-0800"', '"20240102T030405.5Z"',
    '"2024-01-02T03:04:05,5Z"', '"2024-01-02T03:04:05.500000001Z"', '"2024-01-02 03:04:05.5 UTC"',
    '"2024-01-02T04:04:05.5+01:00[Europe/Paris]"', '"Tue, 02 Jan 2024 03:04:05.5 GMT"',
    '"2024-01-02T04:04:05.5"']) GROUP BY result;
SELECT * FROM convert('timestamptz', ARRAY['"2024-01-02T03:04Z"', '"2024-01-02"', '"infinity"',
    '"2023-02-29T00:00:00Z"', '"01/02/2024"', '"now"', '""', '1704164645', '"1704164645"']);

-- So are these, as JavaScript, Go and Java write them.  An offset after GMT or UTC counts east.
SELECT result, count(*) FROM convert('timestamptz', ARRAY['"2024-01-02T03:04:05Z"',
    '"Tue Jan 02 2024 04:04:05 GMT+0100"', '"2024-01-02T04:04:05 UTC+1"',
    '"Mon Jan 01 2024 22:04:05 GMT-0500 (Eastern Standard Time)"', '"2024-01-02 08:34:05gmt+05:30"',
    '"2024-01-02 03:04:05 +0000 UTC"', '"2024-01-02 08:34:05 +0530 IST"',
    '"Tue, 02 Jan 2024 04:04:05 +0100 (CET)"', '"Tue Jan 02 03:04:05 +0000 2024"',
    '"Jan 2, 2024, 4:04:05\u202fAM"', '"02-Jan-2024 05:04:05 AM+02"',
    '"2024-01-02 02:04:05 Etc/GMT+1"', '"2024-01-01 22:04:05 EST5EDT"',
    '"01-Jan-2024 22:04:05 EST"']) GROUP BY result;
SELECT * FROM convert('timestamptz', ARRAY['"2024-01-02 04:04:05 CET+1"']);
SELECT * FROM convert('timetz', ARRAY['"04:04:05 UTC+1"']);

-- A timestamp with a zone is stored in UTC.
SELECT * FROM convert('timestamp', ARRAY['"2024-01-02T03:04:05"', '"2024-01-02T03:04:05+02:00"',
    '"2024-01-02T03:04:05+0200"']);
SELECT * FROM convert('timestamptz(0)', ARRAY['"2024-01-02T03:04:05.0Z"',
    '"2024-01-02T03:04:05.5Z"']);
SELECT * FROM convert('date', ARRAY['"2024-01-02"', '"20240102"', '"2 January 2024"',
    '"2024-01-02T00:00:00+09:00"', '"2024-01-02T03:04:05Z"', '20240102']);
SELECT * FROM convert('date[]', ARRAY['["2024-01-02"]', '"{today}"']);

-- A number is a time once its unit is known.
SELECT * FROM convert('timestamptz', ARRAY['1704164645', '1704164645.25', '-1', '"1704164645"',
    '"20240102"', '1704164645000000'], '{"epoch_unit": "s"}');
SELECT * FROM convert('timestamptz', ARRAY['1704164645250'], '{"epoch_unit": "ms"}');
SELECT * FROM convert('timestamp', ARRAY['1704164645250001'], '{"epoch_unit": "us"}');

-- A time of day drops neither a date nor a zone.
SELECT * FROM convert('time', ARRAY['"03:04:05.5"', '"3:04 PM"', '"03:04:05Z"', '"03:04:05+02:00"',
    '"2024-01-02 03:04:05"', '" now"', '30405']);
SELECT * FROM convert('timetz', ARRAY['"03:04:05-08:00"', '"2024-01-02 03:04:05+02"']);
SELECT * FROM convert('time(0)', ARRAY['"03:04:05.5"']);
SELECT * FROM convert('interval', ARRAY['"PT1H30M"', '"2 days"', '90']);
SELECT * FROM convert('interval day', ARRAY['"2 days"', '"2 days 1 hour"']);

-- What PostgreSQL would misread is read rightly, or refused.
SELECT * FROM convert('timestamptz', ARRAY['"2024-01-31T10:30.5Z"', '"2024-01-31T10:30,5Z"',
    '"2024-01-31T10.5Z"', '"20240131T1030.5"', '"310124T1000"', '"240131 10:00"', '"1030 01/02/03"',
    '"2024-01-31 10:00:00 UTC+5.5"', '"2024-01-31 10:00:00 CET+5.5"', '"2024-01-31 10:00:00 UTC5"',
    '"2024-01-31 10:00:00 Europe/Berlin+1"', '"2024-01-31 epoch"', '"2024-01-31 infinity"',
    '"2024-01-31 allballs"', '"Jan 2024 today"']);
SELECT result, count(*) FROM convert('timestamptz', ARRAY['"2024-01-31 10:00:00 (UTC+01:00)"',
    '"2024-01-31 10:00:00 GMT +1"', '"2024-01-31 09:00:00 +0000 UTC m=+0.000012"',
    '"2024.01.31 10:00"', '"2024 01 31 10:00"', '"2024.031 10:00"', '"20240131T1000"',
    '"2024/01/31 10:00"', '"Jan. 31, 2024 10:00"', '"10:00, 31 Jan 2024"',
    '"2024-01-31 04:00 America/Port-au-Prince"']) GROUP BY result;
SELECT * FROM convert('time', ARRAY['"10:30.5"', '"103000.5"']);

-- A number that is in another unit, or may be a date, is not taken by epoch_unit.
SELECT * FROM convert('timestamptz', ARRAY['1709993107000', '253402300799', '"20240309140507"',
    '20240309'], '{"epoch_unit": "s"}');
SELECT * FROM convert('timestamptz', ARRAY['"20240309140507"', '20240309140507', '"202403091405"',
    '202403091405'], '{"epoch_unit": "ms"}');
SELECT * FROM convert('timestamp', ARRAY['1709993107123456789'], '{"epoch_unit": "ns"}');

-- Intervals, as .NET, Go, Java, Python and SQL write them, whatever the session's style.
SET IntervalStyle = sql_standard;
CREATE TABLE spans (kafka_value jsonb, v interval);
SELECT * FROM load('spans', ARRAY(SELECT json_build_object('v', v)::text FROM unnest(ARRAY[
    '3.12:00:00', '-3.12:00:00.5000000', '3:12:00:00', '-00:30:00', '-1h30m0s', '1h2m3.5s', '-1.5h',
    '300ms', '1.7µs', '2600ns', '600ns', '-1d12h', '0', '-PT1H30M', 'PT-1H-30M', 'pt0,5s',
    '-1 day, 23:00:00', '-1 days +23:00:00', '-1 02:00:00', '-1-2', '1 hour ago',
    '1500', '1.5', '1h30', '-1h 30m', '3M']) v));
SET IntervalStyle = postgres;
SELECT kafka_value ->> 'v', v FROM spans;

-- Go names some zones by their offset, and the last moment of a day is not the next day.
SELECT * FROM convert('timestamptz', ARRAY['"2024-03-09 14:05:07 +0300 +03"',
    '"2024-03-09 14:05:07 -0330 -0330"', '"2024-03-09 14:05:07 +0300 +04"']);
SELECT * FROM convert('date', ARRAY['"2024-03-09T23:59:59.9999999"']);
SELECT * FROM convert('time', ARRAY['"14:05:07+00:00"', '"14:05:07+01:00"']);

-- Jackson's arrays.
SELECT * FROM convert('timestamp', ARRAY['[2024,3,9,14,5]', '[2024,3,9,14,5,7,123000000]',
    '[2024,3,9]', '[2024,3,9,14,5,7,123]', '[2024,3,9,14]', '[2024,2,30]', '[9,3,2024]', '[]']);
SELECT * FROM convert('date', ARRAY['[2024,3,9]', '[2024,3,9,0,0]', '[2024,3,9,14,5]']);
SELECT * FROM convert('time', ARRAY['[14,5]', '[14,5,7,500000000]', '[2024,3,9,14,5]', '[14,60]']);
SELECT * FROM convert('timetz', ARRAY['[14,5,"-08:00"]']);
SELECT * FROM convert('date[]', ARRAY['[[2024,3,9],[2024,3,10]]', '[[0,86400,172800]]'],
    '{"epoch_unit": "s"}');

-- time_zone stands in for the session's, and its offsets count east.
SELECT * FROM convert('timestamptz', ARRAY['"2024-01-02 03:00"', '"2024-07-02"', '[2024,1,2,3,0]',
    '"2024-01-02T03:00:00Z"'], '{"time_zone": "america/new_york"}');
SELECT * FROM convert('timestamptz', ARRAY['"2024-01-02 03:00"'], '{"time_zone": "UTC+1"}');
SELECT * FROM convert('timetz', ARRAY['"03:00"'], '{"time_zone": "+05:30"}');
SELECT * FROM convert('timestamp', ARRAY['"2024-01-02 03:00"'], '{"time_zone": "Asia/Tokyo"}');

-- The bounds of a range are read as a column of their type would read them.
SELECT * FROM convert('tstzrange', ARRAY['"[2024-01-02 03:00,2024-07-02)"',
    '" ( \"Jan 2, 2024 03:00 GMT+1\" , infinity ] "', '"[,\"0044-03-15 10:00:00+00 BC\")"',
    '" Empty "', '"(,)"', '"[now,)"', '"[01/02/2024,)"', '"[2024-02-01,2024-01-01)"',
    '"[\"2024-01-01,)"', '"[2024-01-01"', '"[\"\",)"'], '{"time_zone": "America/New_York"}');
SELECT * FROM convert('tsrange', ARRAY['"[2024-01-02T03:00:00.000001+02:00,2024-01-02 03:00]"']);
SELECT * FROM convert('daterange', ARRAY['"[20240102,2 February 2024]"', '"[-infinity,12024-01-01)"',
    '"[2024-01-02 03:00,)"']);
SELECT * FROM convert('tstzmultirange', ARRAY['"{}"',
    '"{[2024-01-02,2024-01-03), empty, [2024-07-02,)}"', '"{[today,)}"'], '{"time_zone": "UTC+9"}');
SELECT * FROM convert('tsrange[]', ARRAY['["[2024-01-02 03:00+02,)"]']);
SELECT * FROM convert('int4range', ARRAY['"[1,3]"']);
SELECT * FROM convert('daterange', ARRAY['"[2024-01-02, )"', '"[2024-01-02,\"\")"',
    '["2024-01-02", "2024-01-03"]'], '{"empty_is_null": true}');
CREATE DOMAIN second AS timestamp(0);
CREATE TYPE seconds AS RANGE (subtype = second);
CREATE TYPE hours AS RANGE (subtype = time);
CREATE TYPE zoned_hours AS RANGE (subtype = timetz);
CREATE TYPE lengths AS RANGE (subtype = interval);
SELECT * FROM convert('seconds', ARRAY['"[2024-01-02 03:00:00.0,)"', '"[2024-01-02 03:00:00.6,)"']);
SELECT * FROM convert('hours', ARRAY['"[10:00,3:04 PM)"', '"[10:00+02,)"', '"[2024-01-02 10:00,)"']);
SELECT * FROM convert('zoned_hours', ARRAY['"[10:00,11:00+05:30)"'], '{"time_zone": "+05:30"}');
SELECT * FROM convert('lengths', ARRAY['"[-1h30m0s,P1M2D)"', '"[1,)"', '"[,3M)"']);
