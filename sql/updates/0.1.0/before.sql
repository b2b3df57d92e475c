-- Changes to types and tables since 0.1.0.

CREATE TABLE kafka_source.runners (
    job text COLLATE "C" NOT NULL,
    runner text NOT NULL,
    workers integer,
    PRIMARY KEY (job, runner)
);
COMMENT ON TABLE kafka_source.runners IS 'what may run each job unattended; a dump leaves it out';
INSERT INTO kafka_source.runners
    SELECT job, 'pg_cron' FROM kafka_source.jobs WHERE schedule IS NOT NULL;

