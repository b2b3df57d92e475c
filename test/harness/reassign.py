"""Kafka's AlterPartitionReassignments request, which librdkafka does not offer."""

import socket
import struct
from collections.abc import Sequence

from harness.cluster import TIMEOUT

API_KEY = 45
NO_TAGS = b"\0"


def _length(count: int) -> bytes:
    """The length of a compact string or array: one more than the count, as a varint."""
    high, low = divmod(count + 1, 128)
    return bytes([low | 128, high] if high else [low])


def reassign(address: str, topic: str, partition: int, replicas: Sequence[int]) -> None:
    """Sets a partition's replicas. The first is the preferred leader."""
    request = b"".join(
        [
            struct.pack(">hhih", API_KEY, 0, 1, -1) + NO_TAGS,  # version, request id, no client id
            struct.pack(">i", TIMEOUT * 1000),
            _length(1) + _length(len(topic)) + topic.encode(),
            _length(1) + struct.pack(">i", partition),
            _length(len(replicas)) + struct.pack(f">{len(replicas)}i", *replicas),
            NO_TAGS * 3,
        ]
    )
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), TIMEOUT) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        # Size, request id, tags, throttle time, error code.
        (error,) = struct.unpack(">13xh", connection.recv(15, socket.MSG_WAITALL))
    if error:
        raise RuntimeError(f"reassigning {topic} partition {partition} gave Kafka error {error}")
