"""Planning and advancing, beside a Python client that only fetches the offsets."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import OffsetSpec

from bench.measure import Report, Work, race, require, returning
from harness import Cluster, Database, Kafka, Mock

TIMEOUT = 60


def partitions_of(cluster: Cluster, topic: str) -> list[TopicPartition]:
    metadata = cluster.admin.list_topics(topic, timeout=TIMEOUT).topics[topic]
    return [TopicPartition(topic, partition) for partition in metadata.partitions]


def one_by_one(cluster: Cluster, consumer: Consumer, topic: str) -> int:
    partitions = partitions_of(cluster, topic)
    return len([consumer.get_watermark_offsets(each, TIMEOUT) for each in partitions])


def list_offsets(cluster: Cluster, topic: str) -> int:
    """Both ends of every log, with the two requests under way at once."""
    partitions = partitions_of(cluster, topic)
    earliest, latest = (
        cluster.admin.list_offsets(dict.fromkeys(partitions, spec), request_timeout=TIMEOUT)
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
    )
    return len([(earliest[each].result(), latest[each].result()) for each in partitions])


def make_job(db: Database, server: str, topic: str) -> str:
    """A job with a stored watermark for each partition of the topic."""
    db.run("SELECT create_job(%s, %s, %s, start_from => 'earliest')", topic, server, [topic])
    return topic


def plan(db: Database, job: str) -> object:
    return db.value("SELECT count(*) FROM work_units(%s) WHERE reason = 'resume'", job)


def compare_plans(
    report: Report,
    db: Database,
    cluster: Cluster,
    job: str,
    size: int,
    where: str,
    serial: float | None,
) -> None:
    """`serial` is the target against the client that asks one by one, or 0 to leave it out."""
    with cluster.consumer() as consumer:
        contenders = {
            "ours": returning(size, partial(plan, db, job)),
            "list": returning(size, partial(list_offsets, cluster, job)),
        }
        if serial != 0:
            contenders["serial"] = returning(size, partial(one_by_one, cluster, consumer, job))
        times = race(contenders, report.runs)

    work = f"`work_units`, {size:,} partitions, {where}"
    report.compare(work, times["ours"], "Python, `list_offsets`", times["list"], 1)
    if "serial" in times:
        report.compare("", times["ours"], "Python, one by one", times["serial"], serial)


@contextmanager
def advancing(db: Database, job: str, size: int) -> Iterator[Work]:
    """Each unit is stretched by one offset, since the mock's partitions are empty."""
    with db.connection.transaction(force_rollback=True):
        db.run("CREATE TEMP TABLE plan AS SELECT * FROM work_units(%s)", job)
        db.run("UPDATE plan SET high_watermark = high_watermark + 1")
        db.run("CREATE TEMP TABLE units AS SELECT array_agg(ROW(p.*)::work_unit) u FROM plan p")
        yield lambda: db.run("SELECT advance(u) FROM units")
        require(db.value("SELECT sum(next_offset) FROM watermarks WHERE job = %s", job), size)


def run(report: Report, db: Database, kafka: Kafka) -> None:
    report.begin("Planning")
    for size in 100, 1000:
        job = make_job(db, "kafka", kafka.create_topic(size))
        compare_plans(report, db, kafka, job, size, "Kafka", None)
        kafka.delete_topic(job)

    with Mock() as mock:
        db.create_server("mock", mock.bootstrap_servers)
        jobs = {size: make_job(db, "mock", mock.create_topic(size)) for size in (1000, 10_000)}
        compare_plans(report, db, mock, jobs[10_000], 10_000, "mock", 0)

        plans = {str(size): returning(size, partial(plan, db, job)) for size, job in jobs.items()}
        advances = {str(size): partial(advancing, db, job, size) for size, job in jobs.items()}
        for name, times, target in (
            ("`work_units`", race(plans, report.runs * 3), 12),
            ("`advance`", race(advances, report.runs * 3), None),
        ):
            work = f"{name}, 10,000 partitions, mock"
            report.compare(work, times["10000"], "The same of 1,000", times["1000"], target)

        mock.delay(2)
        compare_plans(report, db, mock, jobs[1000], 1000, "mock with 2 ms round trips", 1 / 50)
