"""Messages as Kafka Connect's JsonConverter and Debezium write them."""

from typing import Any

from harness import Message

PLACEHOLDER = "__debezium_unavailable_value"
Type = str | dict[str, Any]


def named(encoding: str, name: str, **parameters: object) -> dict[str, Any]:
    """A name is under io.debezium, or with a capital under Connect's package."""
    package = "org.apache.kafka.connect.data" if name[0].isupper() else "io.debezium"
    return {"type": encoding, "name": f"{package}.{name}", "parameters": parameters}


def decimal(precision: int, scale: int) -> dict[str, Any]:
    return named("bytes", "Decimal", scale=str(scale), **{"connect.decimal.precision": precision})


def struct(types: dict[str, Type]) -> dict[str, Any]:
    fields = [
        {**({"type": kind} if isinstance(kind, str) else kind), "field": name}
        for name, kind in types.items()
    ]
    return {"type": "struct", "fields": fields}


def wrapped(types: dict[str, Type], row: dict[str, Any] | None) -> dict[str, Any]:
    return {"schema": struct(types), "payload": row}


def event(
    op: str,
    row: dict[str, Any] | None = None,
    *,
    before: dict[str, Any] | None = None,
    lsn: int = 1,
    types: dict[str, Type] | None = None,
    keyed: bool = True,
    partition: int = 0,
) -> Message:
    """A row's key is its field `id`. Fields are of type int32 or string, unless `types` says."""
    fields = {k: "string" if isinstance(v, str) else "int32" for k, v in (row or {}).items()}
    table = struct({**fields, **(types or {})})
    source = struct({"lsn": "int64"})
    envelope: dict[str, Type] = {"before": table, "after": table, "source": source, "op": "string"}
    images = {"before": row, "after": None} if op == "d" else {"before": before, "after": row}
    value = wrapped(envelope, {**images, "source": {"lsn": lsn}, "op": op})
    return Message(value, key(row["id"]) if row and keyed else None, partition)


def key(number: int) -> dict[str, Any]:
    return wrapped({"id": "int32"}, {"id": number})


def tombstone(number: int) -> Message:
    return Message(None, key(number))
