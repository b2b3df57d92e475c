"""What an independent client can do with any Kafka cluster, real or mock."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, PartitionMetadata

from harness.process import Resource, wait_until

TIMEOUT = 60
MAX_MESSAGE_BYTES = 16 * 1024 * 1024

Payload = bytes | str | dict[str, Any] | None
"""A dict is sent as JSON."""


@dataclass(frozen=True)
class Message:
    value: Payload
    key: Payload = None
    partition: int | None = None
    headers: Sequence[tuple[str, bytes | str | None]] = ()
    timestamp: int = 0
    """Milliseconds since 1970; 0 is now."""


def unique_name(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:8]}"


def _encode(payload: Payload) -> bytes | str | None:
    return json.dumps(payload) if isinstance(payload, dict) else payload


def send(
    producer: Producer, topic: str, messages: Iterable[Message | Payload], partition: int = 0
) -> None:
    """Returns once every message is acknowledged. `partition` is for those that name none."""
    errors = []
    for item in messages:
        message = item if isinstance(item, Message) else Message(item)
        while len(producer) >= 50_000:
            producer.poll(0.01)
        producer.produce(
            topic,
            _encode(message.value),
            _encode(message.key),
            partition=partition if message.partition is None else message.partition,
            headers=list(message.headers),
            timestamp=message.timestamp,
            on_delivery=lambda error, _: errors.append(error) if error else None,
        )
    if producer.flush(TIMEOUT):
        raise TimeoutError(f"messages for {topic} were not acknowledged")
    if errors:
        raise KafkaException(errors[0])


class Cluster(Resource):
    """Further keyword arguments of these methods are librdkafka properties, with underscores."""

    bootstrap_servers: str

    def client_config(self, **properties: object) -> dict[str, Any]:
        config = {"bootstrap_servers": self.bootstrap_servers, **properties}
        return {"log_level": 2} | {name.replace("_", "."): value for name, value in config.items()}

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.client_config())

    def stop(self) -> None:
        """Drops the admin client, which would go on trying to reconnect."""
        vars(self).pop("admin", None)

    def producer(self, **properties: object) -> Producer:
        defaults = {"message_max_bytes": MAX_MESSAGE_BYTES, "queue_buffering_max_kbytes": 2**21}
        return Producer(self.client_config(**{**defaults, **properties}))

    def consumer(self, group: str = "harness", **properties: object) -> closing[Consumer]:
        config = self.client_config(group_id=group, enable_auto_commit=False, **properties)
        return closing(Consumer(config))

    def produce(
        self,
        topic: str,
        messages: Iterable[Message | Payload],
        partition: int = 0,
        **properties: object,
    ) -> None:
        """Writes messages in order. Partition -1 spreads them by key."""
        producer = self.producer(**{"enable_idempotence": True, **properties})
        producer.list_topics(topic, TIMEOUT)
        send(producer, topic, messages, partition)

    @contextmanager
    def transaction(
        self,
        topic: str,
        messages: Iterable[Message | Payload],
        partition: int = 0,
        *,
        commit: bool = True,
        **properties: object,
    ) -> Iterator[Producer]:
        """Writes messages in a transaction that stays open until the end of the block."""
        producer = self.producer(transactional_id=unique_name("transaction"), **properties)
        producer.list_topics(topic, TIMEOUT)
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        try:
            send(producer, topic, messages, partition)
            yield producer
        finally:
            (producer.commit_transaction if commit else producer.abort_transaction)(TIMEOUT)

    def topics(self) -> set[str]:
        return set(self.admin.list_topics(timeout=TIMEOUT).topics)

    def partitions(self, topic: str) -> dict[int, PartitionMetadata]:
        """Leader and replicas by partition. Empty for a missing topic, which it does not create."""
        metadata = self.admin.list_topics(timeout=TIMEOUT).topics.get(topic)
        return dict(sorted(metadata.partitions.items())) if metadata else {}

    def offsets(self, topic: str, **properties: object) -> dict[int, tuple[int, int]]:
        """The earliest and the last stable offset, by partition."""
        with self.consumer("harness", **properties) as consumer:
            return {
                partition: consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT)
                for partition in self.partitions(topic)
            }

    def commit_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        positions = [TopicPartition(topic, *position) for position in offsets.items()]
        with self.consumer(group) as consumer:
            consumer.commit(offsets=positions, asynchronous=False)

    def group_offsets(self, group: str, topic: str) -> dict[int, int]:
        """What a group has committed, by partition."""
        partitions = [TopicPartition(topic, partition) for partition in self.partitions(topic)]

        def ask() -> list[TopicPartition]:
            with self.consumer(group) as consumer:
                try:
                    return consumer.committed(partitions, TIMEOUT)
                except KafkaException as error:
                    # A broker is named as the first group's coordinator before it knows so itself.
                    if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                        raise
                    return []

        positions = wait_until(ask, TIMEOUT, "a coordinator")
        return {each.partition: each.offset for each in positions if each.offset >= 0}
