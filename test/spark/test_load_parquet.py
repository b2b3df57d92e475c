"""The Spark example, on real Spark and real Kafka."""

import os
import signal
import subprocess
import sys

import pytest
from pyspark.sql import SparkSession

from harness import Build, Kafka, Postgres, wait_until
from harness.paths import CACHE, CHECKOUT

JARS = ",".join(map(str, sorted((CACHE / "spark/libs").glob("*.jar"))))
SETTINGS = "--master local[2] --conf spark.ui.enabled=false --conf spark.sql.shuffle.partitions=2"


@pytest.fixture(autouse=True)
def local_spark(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{SETTINGS} --jars {JARS} pyspark-shell")


@pytest.mark.timeout(900)
def test_a_worker_killed_between_write_and_advance_leaves_each_message_once(tmp_path):
    with Build.from_environment().stage() as staged, Postgres(staged) as server, Kafka() as kafka:
        db = server.create_database("spark")
        db.create_server("kafka", kafka.bootstrap_servers)
        topic = kafka.create_topic(3)
        expected = [f"hot {n}" for n in range(3000)] + [f"cold {n}" for n in range(100)]
        kafka.produce(topic, expected[:3000], partition=0)
        with kafka.transaction(topic, ["aborted"], partition=1, commit=False):
            pass
        with kafka.transaction(topic, expected[3000:], partition=1):
            pass
        wait_until(lambda: kafka.offsets(topic)[1] == (0, 103))
        options = {"max_groups": 2, "split": True}
        db.run("SELECT create_job('lake', 'kafka', %s, options => %s)", [topic], options)

        output = tmp_path / "lake"
        program = CHECKOUT / "examples/spark/load_parquet.py"
        worker = [sys.executable, program, db.conninfo, "lake", kafka.bootstrap_servers, output]

        # advance cannot get past this lock, so a worker that waits for it has written its files.
        blocker = db.connect()
        with blocker.connection.transaction():
            blocker.run("LOCK TABLE ledger")
            first = subprocess.Popen([*worker, "--lease", "1 second"], start_new_session=True)
            try:
                waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
                wait_until(lambda: first.poll() is not None or db.value(waiting), 400)
                assert first.poll() is None
            finally:
                os.killpg(first.pid, signal.SIGKILL)
                first.wait()
        first_files = set(output.rglob("*.parquet"))
        assert first_files
        wait_until(
            lambda: db.value("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
        )
        wait_until(lambda: db.value("SELECT max(leased_until) < now() FROM work_queue"))
        assert db.rows("SELECT * FROM ledger") == []

        kafka.produce(topic, ["late"], partition=2)
        subprocess.run(worker, check=True)
        subprocess.run(worker, check=True)

        assert first_files.isdisjoint(output.rglob("*.parquet"))
        spark = SparkSession.builder.getOrCreate()
        try:
            values = [row.value.decode() for row in spark.read.parquet(str(output)).collect()]
        finally:
            spark.stop()
        assert sorted(values) == sorted([*expected, "late"])
        counted = db.row("SELECT sum(messages), sum(bytes) AS bytes FROM ledger")
        assert counted == (len(values), sum(map(len, values)))
        assert db.column("SELECT lag FROM status('lake')") == [0, 0, 0]
        assert db.rows("SELECT * FROM work_queue") == []
