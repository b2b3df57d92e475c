"""Other ways from Kafka into PostgreSQL, tuned for a bulk load.

None of them stores a position or checks CRCs, and each may fetch a gigabyte ahead.
"""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import IO

import orjson
from confluent_kafka import Consumer, Message, TopicPartition

from bench.dataset import FIELDS
from harness import Database, Kafka, Postgres

TUNING = {
    "queued.max.messages.kbytes": 1024 * 1024,
    "queued.min.messages": 10_000_000,
    "fetch.wait.max.ms": 10,
    "socket.nagle.disable": "true",
}
BATCH = 10_000


def kcat(kafka: Kafka, topic: str, count: int, output: int | IO[bytes]) -> subprocess.Popen[bytes]:
    tuning = [f"-X{name}={value}" for name, value in TUNING.items()]
    command = ["kcat", "-C", "-q", "-b", kafka.bootstrap_servers, "-t", topic, "-c", str(count)]
    return subprocess.Popen([*command, *tuning], stdout=output)


def kcat_to_nowhere(kafka: Kafka, topic: str, count: int) -> int:
    """Returns the exit status. kcat ends only once it has written `count` messages."""
    return kcat(kafka, topic, count, subprocess.DEVNULL).wait()


def kcat_to_copy(kafka: Kafka, topic: str, count: int, server: Postgres, db: Database) -> None:
    copy = r"COPY documents FROM STDIN (FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')"
    psql = server.installation.bindir / "psql"
    with kcat(kafka, topic, count, subprocess.PIPE) as reader:
        subprocess.run([psql, "-Xq", db.conninfo, "-c", copy], stdin=reader.stdout, check=True)


class PythonLoader:
    """confluent-kafka, orjson and psycopg's COPY. Closing the consumer is not timed."""

    def __init__(self, kafka: Kafka, db: Database, topic: str, partitions: int, count: int) -> None:
        self.config = {"bootstrap.servers": kafka.bootstrap_servers, "group.id": "bench", **TUNING}
        self.db = db
        self.positions = [TopicPartition(topic, each, 0) for each in range(partitions)]
        self.count = count
        self.consumer: Consumer | None = None

    def _batches(self) -> Iterator[list[Message]]:
        self.consumer = Consumer({**self.config, "enable.auto.commit": False, "log_level": 2})
        self.consumer.list_topics(self.positions[0].topic)
        self.consumer.assign(self.positions)
        left = self.count
        while left > 0:
            batch = self.consumer.consume(min(BATCH, left), 1)
            left -= len(batch)
            yield batch

    def load_typed(self) -> None:
        row_of = itemgetter(*FIELDS)
        with self.db.connection.cursor().copy("COPY events FROM STDIN") as copy:
            for batch in self._batches():
                for message in batch:
                    copy.write_row(row_of(orjson.loads(message.value() or b"")))

    def load_rows(self, row_of: Callable[[bytes | None], Sequence[object]]) -> None:
        with self.db.connection.cursor().copy("COPY events FROM STDIN") as copy:
            for batch in self._batches():
                for message in batch:
                    copy.write_row(row_of(message.value()))

    def load_documents(self) -> None:
        with self.db.connection.cursor().copy("COPY documents FROM STDIN") as copy:
            for batch in self._batches():
                lines = b"\n".join([message.value() or b"" for message in batch])
                copy.write(lines.replace(b"\\", b"\\\\") + b"\n" * bool(batch))

    def close(self) -> None:
        if self.consumer:
            self.consumer.close()
