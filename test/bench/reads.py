"""Reading logs that are costly in some way: highly compressed, aborted, or read before."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench.measure import MB, Report, Work, megabytes, private_memory, race, require, returning
from harness import Database, Kafka, Message, wait_until

FETCH_MEMORY = 64 * MB
BATCH = MB
SLICE = 10_000
PARTITIONS = 100


def compressed(report: Report, db: Database, kafka: Kafka, codec: str, count: int) -> None:
    topic = kafka.create_topic()
    kafka.produce(topic, [b"x" * 100_000] * count, compression_type=codec, batch_size=BATCH)
    with db.connect() as session:
        session.run("SELECT topics('kafka')")
        before = private_memory(session.pid, "VmRSS")
        read = "SELECT count(*) FROM read_range('kafka', %s, 0, 0, %s)"
        require(session.value(read, topic, count), count)
        report.compare(
            f"Peak memory, {count:,} messages of 100 kB under {codec}",
            private_memory(session.pid, "VmHWM") - before,
            "`fetch_memory` and a batch",
            FETCH_MEMORY + BATCH,
            1,
            megabytes,
        )
    kafka.delete_topic(topic)


def aborted_topic(kafka: Kafka, count: int) -> str:
    topic = kafka.create_topic()
    with kafka.transaction(topic, [b"x" * 100] * count, commit=False):
        pass
    wait_until(lambda: kafka.offsets(topic)[0][1] == count + 1)
    return topic


@contextmanager
def running_in_slices(db: Database, topic: str, count: int) -> Iterator[Work]:
    """In a new backend, which knows nothing of the log."""
    db.run(
        "SELECT create_job('aborted', 'kafka', %s, target => 'nothing', options => %s)",
        [topic],
        {"commit_messages": SLICE},
    )
    with db.connect() as session:
        yield partial(session.run, "CALL run('aborted')")
    require(db.value("SELECT next_offset FROM watermarks WHERE job = 'aborted'"), count + 1)
    db.run("SELECT drop_job('aborted')")


def aborted(report: Report, db: Database, kafka: Kafka, count: int) -> None:
    db.run("CREATE TABLE nothing (id int)")
    sizes = {"large": count, "small": count // 10}
    times = race(
        {
            name: partial(running_in_slices, db, aborted_topic(kafka, n), n)
            for name, n in sizes.items()
        },
        report.runs,
    )
    work = f"An aborted transaction of {count:,} records, in slices of {SLICE:,}"
    report.compare(work, times["large"], "A tenth of it", times["small"], 11)


def checked_plans(report: Report, db: Database, kafka: Kafka) -> None:
    """One job has read its messages, and so has witnesses. The other has only taken them."""
    topic = kafka.create_topic(PARTITIONS)
    messages = [Message("x" * 100, partition=n % PARTITIONS) for n in range(PARTITIONS * 10)]
    kafka.produce(topic, messages)
    for job in "consume", "take":
        db.run(f"SELECT create_job(%s, 'kafka', %s); SELECT {job}(%s)", job, [topic], job)
    plan = partial(db.value, "SELECT count(*) FROM work_units(%s) WHERE reason = 'resume'")
    plans = {job: returning(PARTITIONS, partial(plan, job)) for job in ("consume", "take")}
    for state, target in ("idle", 1.1), ("with a backlog", None):
        times = race(plans, report.runs * 3)
        work = f"`work_units`, {PARTITIONS} partitions that were read, {state}"
        report.compare(work, times["consume"], "Advanced unread", times["take"], target)
        kafka.produce(topic, messages)


def run(report: Report, db: Database, kafka: Kafka, messages: int) -> None:
    report.begin("Reading")
    for codec in "zstd", "gzip":
        compressed(report, db, kafka, codec, messages // 50)
    aborted(report, db, kafka, messages * 2)
    checked_plans(report, db, kafka)
