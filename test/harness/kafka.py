"""A real Apache Kafka cluster on loopback."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import ElectionType, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

from harness.broker import Broker
from harness.cluster import MAX_MESSAGE_BYTES, TIMEOUT, Cluster, unique_name
from harness.process import wait_until
from harness.reassign import reassign

SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "true",
    "auto.leader.rebalance.enable": "false",
    "message.max.bytes": MAX_MESSAGE_BYTES,
    # Messages with old timestamps stay, unless their topic sets retention.ms.
    "log.retention.ms": -1,
    # Stay small.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "log.index.size.max.bytes": 1 << 18,
    "log.cleaner.dedupe.buffer.size": 1 << 23,
    # Clean up, and notice failures, within seconds.
    "log.cleaner.backoff.ms": 200,
    "log.initial.task.delay.ms": 200,
    "log.retention.check.interval.ms": 500,
    "log.segment.delete.delay.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "replica.lag.time.max.ms": 5000,
}


class Security(NamedTuple):
    """What authentication adds to a broker."""

    settings: Mapping[str, object] = {}
    listeners: Mapping[str, str] = {}
    java_options: Sequence[str] = ()
    format_options: Sequence[str] = ()


def finish(futures: Mapping[Any, Future[Any]]) -> None:
    """Waits for the results of an admin call, and raises the first error."""
    for future in futures.values():
        future.result(TIMEOUT)


class Kafka(Cluster):
    """A running cluster. With three brokers it keeps working while any one of them is away."""

    def __init__(self, brokers: int = 1, settings: Mapping[str, object] | None = None) -> None:
        super().__init__()
        self.brokers: dict[int, Broker] = {}
        security = self._set_up_security()
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **security.listeners}
        for node in range(1, brokers + 1):
            folder = self.folder / str(node)
            self.brokers[node] = Broker(node, folder, [*protocols], security.java_options)
        nodes = self.brokers.values()
        self.bootstrap_servers = ",".join(broker.addresses["PLAINTEXT"] for broker in nodes)
        settings = {
            **SETTINGS,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": ",".join(
                f"{b.id}@{b.addresses['CONTROLLER']}" for b in nodes
            ),
            "default.replication.factor": brokers,
            "offsets.topic.replication.factor": brokers,
            "transaction.state.log.replication.factor": brokers,
            "min.insync.replicas": brokers // 2 + 1,
            "transaction.state.log.min.isr": brokers // 2 + 1,
            **security.settings,
            **(settings or {}),
        }
        cluster_id = base64.urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")
        for broker in nodes:
            broker.format(settings, f"--cluster-id={cluster_id}", *security.format_options)
        self.heal()

    def _set_up_security(self) -> Security:
        return Security()

    def stop(self) -> None:
        super().stop()
        for broker in self.brokers.values():
            broker.kill()

    def heal(self) -> None:
        """Resumes or starts every broker, and waits until all replicas are in sync."""
        for broker in self.brokers.values():
            broker.resume()
            if not broker.is_running:
                broker.launch()
        for broker in self.brokers.values():
            broker.wait_until_ready()
        # A broker that was paused has not yet heard that it was dropped, so all must agree.
        wait_until(
            lambda: all(map(self._sees_all_in_sync, self.brokers.values())),
            TIMEOUT,
            "all brokers to be in sync",
        )

    def _sees_all_in_sync(self, broker: Broker) -> bool:
        client = AdminClient(self.client_config(bootstrap_servers=broker.addresses["PLAINTEXT"]))
        metadata = client.list_topics(timeout=TIMEOUT)
        return len(metadata.brokers) == len(self.brokers) and all(
            partition.leader >= 0 and len(partition.isrs) == len(partition.replicas)
            for topic in metadata.topics.values()
            for partition in topic.partitions.values()
        )

    def create_topic(
        self, partitions: int = 1, *, name: str = "", replicas: int = -1, **config: object
    ) -> str:
        """Returns the name, unique by default, once the topic is usable.

        `config` holds the topic's settings, with underscores: cleanup_policy="compact".
        """
        name = name or unique_name("topic")
        settings = {key.replace("_", "."): str(value) for key, value in config.items()}
        finish(self.admin.create_topics([NewTopic(name, partitions, replicas, config=settings)]))
        self._wait_for_leaders(name, partitions)
        return name

    def create_topics(self, names: Sequence[str], value: object) -> None:
        """Many topics at once, each of one partition that holds one JSON message."""
        finish(self.admin.create_topics([NewTopic(name, 1) for name in names]))
        producer = self.producer(enable_idempotence=True)
        for name in names:
            producer.produce(name, json.dumps(value))
        assert producer.flush(TIMEOUT * 4) == 0

    def add_partitions(self, topic: str, total: int) -> None:
        finish(self.admin.create_partitions([NewPartitions(topic, total)]))
        self._wait_for_leaders(topic, total)

    def _wait_for_leaders(self, topic: str, partitions: int) -> None:
        def all_answer() -> bool:
            if len(self.partitions(topic)) < partitions:
                return False
            ends = {TopicPartition(topic, each): OffsetSpec.latest() for each in range(partitions)}
            try:
                finish(self.admin.list_offsets(ends, request_timeout=5))
            except KafkaException:
                return False
            return True

        wait_until(all_answer, TIMEOUT, f"the leaders of {topic}")

    def delete_records(self, topic: str, before: int, partition: int = 0) -> None:
        finish(self.admin.delete_records([TopicPartition(topic, partition, before)]))

    def truncate(self, ends: Mapping[tuple[str, int], int]) -> None:
        """Has a lone broker crash and lose its logs from these offsets on, where batches start."""
        (broker,) = self.brokers.values()
        broker.kill()
        for (topic, partition), offset in ends.items():
            segment, starts = broker.batches(topic, partition)
            os.truncate(segment, starts[offset])
        self.heal()

    def delete_topic(self, topic: str) -> None:
        finish(self.admin.delete_topics([topic]))
        wait_until(lambda: topic not in self.topics(), TIMEOUT, f"{topic} to go")

    def move_leader(self, topic: str, partition: int, broker: int) -> None:
        """Makes a broker that holds a replica the partition's leader."""
        others = [each for each in self.partitions(topic)[partition].replicas if each != broker]
        reassign(self.brokers[broker].addresses["PLAINTEXT"], topic, partition, [broker, *others])

        def is_elected() -> bool:
            partitions = [TopicPartition(topic, partition)]
            self.admin.elect_leaders(ElectionType.PREFERRED, partitions).result(TIMEOUT)
            return bool(self.partitions(topic)[partition].leader == broker)

        wait_until(is_elected, TIMEOUT, f"broker {broker} to lead {topic} partition {partition}")
