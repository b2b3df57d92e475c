"""What the tests of formats share. Their job is called `shop`, and their table `loaded`."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from loading import RUN, create_job

from harness import Database, Kafka, Message, Mock
from harness.cluster import Payload

Messages = Sequence[Message | Payload]


def record(name: str, /, **fields: object) -> dict[str, Any]:
    """An Avro schema."""
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": kind} for field, kind in fields.items()],
    }


def varint(*numbers: int) -> bytes:
    result = bytearray()
    for number in numbers:
        number %= 2**64
        while number >= 0x80:
            result.append(number & 0x7F | 0x80)
            number >>= 7
        result.append(number)
    return bytes(result)


def zigzag(*numbers: int) -> bytes:
    return varint(*(number << 1 ^ number >> 63 for number in numbers))


def load(
    db: Database, kafka: Kafka | Mock, columns: str, messages: Messages, /, **options: object
) -> list[Any]:
    """Loads a new topic into a new table, and returns the rows in order."""
    topic = kafka.create_topic()
    kafka.produce(topic, messages)
    db.run("SELECT drop_job(job) FROM jobs; DROP TABLE IF EXISTS loaded")
    db.run(f"CREATE TABLE loaded ({columns})")
    create_job(db, topic, target="loaded", **options)
    db.run(RUN)
    return db.rows("SELECT * FROM loaded ORDER BY ctid")


def rejections(
    db: Database, kafka: Kafka | Mock, columns: str, messages: Messages, /, **options: object
) -> list[str]:
    """Why each of the messages, of which none may load, becomes a dead letter."""
    assert load(db, kafka, columns, messages, on_bad_message="dead_letter", **options) == []
    return db.column("SELECT reason FROM dead_letters ORDER BY kafka_offset")


DECODE = "SELECT decode_value('kafka', ROW('', 0, 0, NULL, NULL, %s, NULL)::message)::text"


def decoded(db: Database, value: bytes) -> Any:
    """What decode_value makes of the bytes, with exact numbers."""
    return json.loads(db.value(DECODE, value), parse_float=Decimal)
