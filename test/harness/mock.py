"""librdkafka's mock cluster, which starts at once and fails on request.

It keeps 5 MB a partition, and has no transaction markers, compaction, look-up by time or
authentication.
"""

import subprocess
from pathlib import Path

from harness.build import CC, Build
from harness.cluster import Cluster, unique_name
from harness.process import run

API_KEYS = {
    "Produce": 0,
    "Fetch": 1,
    "ListOffsets": 2,
    "Metadata": 3,
    "OffsetCommit": 8,
    "OffsetFetch": 9,
    "FindCoordinator": 10,
}


class Mock(Cluster):
    """A running mock cluster, whose brokers are numbered from 1."""

    def __init__(self, brokers: int = 3) -> None:
        super().__init__()
        self.brokers = range(1, brokers + 1)
        self._process: subprocess.Popen[str] | None = None
        program = self.folder / "mock_cluster"
        source = Path(__file__).with_name("mock_cluster.c")
        flags = Build.from_environment().rdkafka_flags
        run(CC, "-Wall", "-Werror", *flags, source, "-lrdkafka", "-o", program)
        self._process = subprocess.Popen(
            [program, str(brokers)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.bootstrap_servers = self._answer()

    def stop(self) -> None:
        super().stop()
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _answer(self) -> str:
        assert self._process and self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("the mock cluster has exited")
        return line.strip()

    def _command(self, verb: str, *numbers: int, topic: str = "-") -> None:
        assert self._process and self._process.stdin
        print(verb, topic, *numbers, file=self._process.stdin, flush=True)
        if (answer := self._answer()) != "ok":
            raise RuntimeError(f"mock cluster: {verb} {topic} {numbers}: {answer}")

    def create_topic(self, partitions: int = 1, *, name: str = "") -> str:
        """Returns the name, unique by default. The brokers lead the partitions in turn."""
        name = name or unique_name("topic")
        self._command("create", partitions, len(self.brokers), topic=name)
        for partition in range(partitions):
            self.move_leader(name, partition, self.brokers[partition % len(self.brokers)])
        return name

    def move_leader(self, topic: str, partition: int, broker: int | None) -> None:
        """None leaves the partition without a leader."""
        self._command("leader", partition, -1 if broker is None else broker, topic=topic)

    def move_coordinator(self, group: str, broker: int) -> None:
        self._command("coordinator", broker, topic=group)

    def delay(self, milliseconds: int, broker: int | None = None) -> None:
        """Sets the round-trip time of one broker, or of all."""
        for each in self.brokers if broker is None else [broker]:
            self._command("delay", each, milliseconds)

    def down(self, broker: int) -> None:
        """Drops a broker's connections and refuses new ones. It keeps its partitions."""
        self._command("down", broker)

    def up(self, broker: int) -> None:
        self._command("up", broker)

    def fail(self, request: str, *errors: int) -> None:
        """Answers the next requests of a kind with these codes of confluent_kafka.KafkaError."""
        for error in errors:
            self._command("fail", API_KEYS[request], error)

    def clear_failures(self, request: str) -> None:
        self._command("clear", API_KEYS[request])

    def set_topic_error(self, topic: str, error: int) -> None:
        """Reports an error in the topic's metadata, until it is set to 0."""
        self._command("topic-error", error, topic=topic)
