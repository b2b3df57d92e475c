"""One Apache Kafka process, both broker and KRaft controller."""

import signal
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.paths import CACHE
from harness.process import Daemon, free_port, run

JAVA = (
    "java",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-cp",
    f"{CACHE}/kafka/libs/*",
)
STARTED = "Kafka Server started"
BATCH_HEAD = struct.Struct(">qi")


class Broker:
    def __init__(
        self, node_id: int, folder: Path, listeners: Sequence[str], java_options: Sequence[str]
    ) -> None:
        self.id = node_id
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in listeners}
        self.data = folder / "data"
        self._config = folder / "server.properties"
        self._java = (*JAVA, f"-Djava.io.tmpdir={folder}", *java_options)
        self._daemon = Daemon(folder / "kafka.log")
        self._starts = 0
        folder.mkdir()

    def format(self, settings: Mapping[str, object], *arguments: str) -> None:
        """Writes the configuration and an empty log directory."""
        settings = {
            "node.id": self.id,
            "log.dirs": self.data,
            "listeners": ",".join(f"{name}://{at}" for name, at in self.addresses.items()),
            **settings,
        }
        self._config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        run(*self._java, "kafka.tools.StorageTool", "format", "--config", self._config, *arguments)

    def launch(self) -> None:
        """Starts the process without waiting, since it cannot get ready without a quorum."""
        self._starts = self.log().count(STARTED)
        self._daemon.start(*self._java, "kafka.Kafka", self._config)

    def wait_until_ready(self) -> None:
        self._daemon.wait_until_ready(lambda: self.log().count(STARTED) > self._starts)

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def shut_down(self) -> None:
        """A controlled shutdown, which hands leadership over first."""
        self._daemon.end(signal.SIGTERM)

    def kill(self) -> None:
        self._daemon.end()

    def batches(self, topic: str, partition: int = 0) -> tuple[Path, dict[int, int]]:
        """A log's first segment, and where each batch starts in it, by its first offset."""
        segment = self.data / f"{topic}-{partition}" / f"{0:020}.log"
        data = segment.read_bytes()
        starts = {}
        position = 0
        while position < len(data):
            offset, length = BATCH_HEAD.unpack_from(data, position)
            starts[offset] = position
            position += BATCH_HEAD.size + length
        return segment, starts

    def pause(self) -> None:
        """Freezes the process: its connections stay open, and nothing answers."""
        self._daemon.send(signal.SIGSTOP)

    def resume(self) -> None:
        self._daemon.send(signal.SIGCONT)

    @property
    def is_running(self) -> bool:
        return self._daemon.is_running

    def bytes_written(self) -> int:
        """To files and sockets, since it started."""
        lines = Path(f"/proc/{self._daemon.pid}/io").read_text().splitlines()
        return int(dict(line.split(": ") for line in lines)["wchar"])

    def log(self) -> str:
        return self._daemon.log.read_text(errors="replace") if self._daemon.log.exists() else ""
