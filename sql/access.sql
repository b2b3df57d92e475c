-- Who may use the extension, and whose jobs they see.
SET search_path = public, kafka_source;
CREATE SERVER kafka FOREIGN DATA WRAPPER kafka_source OPTIONS (bootstrap_servers '127.0.0.1:9092');
CREATE ROLE regress_alice;
CREATE ROLE regress_bob;

-- A role starts with nothing.
SET ROLE regress_alice;
SELECT * FROM kafka_source.topics('kafka');
RESET ROLE;
SELECT proname AS open_to_public FROM pg_proc
WHERE pronamespace = 'kafka_source'::regnamespace
  AND has_function_privilege('public', oid, 'EXECUTE');

-- grant_access gives it the extension, but no server, and it cannot pass that on.
SELECT grant_access('regress_alice'), grant_access('regress_bob');
SELECT grant_access('regress_nobody');
SET ROLE regress_alice;
SELECT create_job('shop', 'kafka', ARRAY['orders']);
SELECT grant_access('regress_bob');
RESET ROLE;
GRANT USAGE ON FOREIGN SERVER kafka TO regress_alice;

-- A job belongs to the role that made it, which changes it only through the functions.
SET ROLE regress_alice;
SELECT create_job('shop', 'kafka', ARRAY['orders']);
SELECT jsonb_populate_record(NULL::work_unit, to_jsonb(jobs) || '{"topic": "orders",
    "partition": 0, "low_watermark": 0, "high_watermark": 10, "start_offset": 0}') AS unit
FROM jobs \gset
SELECT advance(:'unit'::work_unit);
UPDATE watermarks SET next_offset = 0;
DELETE FROM ledger;
UPDATE jobs SET owner = 'regress_bob';
\set VERBOSITY sqlstate
SELECT alter_job('shop', owner => 'regress_bob');
\set VERBOSITY default

-- Other roles neither see nor change it.
\set visible 'SELECT (SELECT count(*) FROM jobs) AS jobs, (SELECT count(*) FROM watermarks) AS watermarks, (SELECT count(*) FROM ledger) AS ledger'
SET ROLE regress_bob;
:visible;
SELECT * FROM work_units('shop');
\set VERBOSITY terse
SELECT * FROM work_groups('shop');
SELECT * FROM take('shop');
SELECT * FROM seek('shop', 'earliest');
SELECT advance(:'unit'::work_unit);
SELECT alter_job('shop', owner => 'regress_bob');
SELECT set_topic_options('shop', 'orders', '{"paused": true}');
SELECT forget_topic('shop', 'orders');
SELECT drop_job('shop');
SELECT drop_job('shop', if_exists => true);
\set VERBOSITY default

-- Members of its owner do.
RESET ROLE;
GRANT regress_alice TO regress_bob;
SET ROLE regress_bob;
:visible;
SELECT alter_job('shop', owner => 'regress_bob');
SET ROLE regress_alice;
:visible;

-- Whoever calls, it is the owner who needs USAGE on the server, at every call.
RESET ROLE;
REVOKE regress_alice FROM regress_bob;
SELECT * FROM work_units('shop');

-- A job outlives its owner.
DROP OWNED BY regress_alice, regress_bob;
DROP ROLE regress_alice, regress_bob;
SELECT * FROM work_units('shop');
:visible;

SELECT drop_job('shop');
DROP SERVER kafka;
