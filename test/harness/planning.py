"""Terse ways to make a job and to look at its plan, for the tests of planning."""

from collections.abc import Sequence
from typing import Any

from harness.cluster import Cluster, Message
from harness.database import Database
from harness.kafka import Kafka
from harness.mock import Mock
from harness.process import wait_until

Range = tuple[int, int]


def fill(cluster: Cluster, topic: str, *counts: int, size: int = 1) -> None:
    """Adds counts[p] messages of `size` bytes to each partition p."""
    messages = [
        Message(b"x" * size, partition=partition)
        for partition, count in enumerate(counts)
        for _ in range(count)
    ]
    cluster.produce(topic, messages, enable_idempotence=False)


def topic_with(cluster: Kafka | Mock, *counts: int, name: str = "", size: int = 1) -> str:
    """A new topic with counts[p] messages in each partition p."""
    topic = cluster.create_topic(len(counts), name=name)
    fill(cluster, topic, *counts, size=size)
    return topic


def wait_until_blocked(db: Database, other: Database) -> None:
    """Waits, on the connection `db`, until `other` is waiting for a lock."""
    wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", other.pid), what="a wait for a lock")


class Job:
    """The job `shop` on the server `kafka`. Keyword arguments are its options."""

    def __init__(
        self, db: Database, *topics: str, start_from: object = None, **options: object
    ) -> None:
        self.db = db
        db.run(
            "SELECT create_job('shop', 'kafka', %s, %s, options => %s)",
            list(topics),
            start_from,
            options,
        )

    def set(self, topic: str = "", /, **options: object) -> None:
        """Changes the options of the job, or those for a name or pattern."""
        if topic:
            self.db.run("SELECT set_topic_options('shop', %s, %s)", topic, options)
        else:
            self.db.run("SELECT alter_job('shop', options => %s)", options)

    def store(self, topic: str, *offsets: int) -> None:
        """Imports offsets[p] as the watermark of each partition p."""
        for partition, offset in enumerate(offsets):
            self.db.run(
                "INSERT INTO watermarks VALUES ('shop', %s, %s, %s)", topic, partition, offset
            )

    def plan(self, columns: str = "low_watermark, high_watermark, reason") -> list[Any]:
        """Leaves only this plan's warnings in `db.notices`."""
        self.db.notices.clear()
        return self.db.rows(f"SELECT {columns} FROM work_units('shop')")

    def units(self) -> Sequence[str]:
        """The plan, as literals of type work_unit."""
        return self.db.column("SELECT unit::text FROM work_units('shop') AS unit")

    def take(self) -> list[Range]:
        return self.db.rows("SELECT low_watermark, high_watermark FROM take('shop')")

    def watermarks(self) -> list[int]:
        return self.db.column("SELECT next_offset FROM watermarks ORDER BY topic, partition")

    def ledger(self) -> list[tuple[str, int, int]]:
        return self.db.rows("SELECT kind, low_watermark, high_watermark FROM ledger ORDER BY id")

    def warnings(self) -> list[str]:
        """The first line of each, since the last plan began."""
        return [notice.splitlines()[0].removeprefix("WARNING: ") for notice in self.db.notices]
