-- Changes to the wrapper, event triggers, policies and predefined roles since 0.1.0.

ALTER POLICY own_jobs ON kafka_source.jobs
    USING (pg_has_role('pg_read_all_data', 'USAGE')
           OR owner IN (SELECT rolname FROM pg_roles WHERE pg_has_role(oid, 'USAGE')));

ALTER TABLE kafka_source.runners ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_jobs ON kafka_source.runners FOR SELECT
    USING (job IN (SELECT j.job FROM kafka_source.jobs j));

ALTER TABLE kafka_source.unlogged_markers ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_jobs ON kafka_source.unlogged_markers FOR SELECT
    USING (job IN (SELECT j.job FROM kafka_source.jobs j));

