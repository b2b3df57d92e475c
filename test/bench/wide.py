"""Loads wide tables, and compares the time for a field with that in a table of 60 columns."""

import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from bench.measure import Report, Work, race, require
from harness import Database, Kafka

WIDTHS = 60, 600, 1600
FIELDS_FOR_A_MESSAGE = 5  # of those that --messages asks for
DISTINCT_MESSAGES = 50

Shape = Callable[[list[int], random.Random], list[int]]


@dataclass(frozen=True)
class Case:
    """Which columns a message gives, in what order and by what names."""

    title: str
    shape: Shape = lambda columns, _: columns
    spelling: str = "field_{:04}"
    strangers: bool = False  # a field without a column follows each

    def message(self, width: int, draw: random.Random) -> dict[str, int]:
        fields = {}
        for column in self.shape(list(range(width)), draw):
            fields[self.spelling.format(column)] = column
            if self.strangers:
                fields[f"other_{column:04}"] = 0
        return fields


CASES = [
    Case("Fields in the columns' order"),
    Case("Each message in another order", lambda columns, draw: draw.sample(columns, len(columns))),
    Case(
        "A tenth of the fields",
        lambda columns, draw: sorted(draw.sample(columns, len(columns) // 10)),
    ),
    Case("Half of the fields without a column", strangers=True),
    Case("Names that match loosely", spelling="Field{:04}"),
]


@contextmanager
def loading(db: Database, topic: str, width: int, expected: int) -> Iterator[Work]:
    """Each column must hold its own number, and in all as many values as were sent."""
    columns = [f"field_{column:04}" for column in range(width)]
    db.run(f"CREATE TABLE wide ({', '.join(f'{name} smallint' for name in columns)})")
    db.run("SELECT create_job('wide', 'kafka', %s, target => 'wide')", [topic])
    yield partial(db.run, "CALL run('wide')")
    counts = (f"count(*) FILTER (WHERE {name} = {n}) {name}" for n, name in enumerate(columns))
    require(sum(db.row(f"SELECT {', '.join(counts)} FROM wide")), expected)
    db.run("SELECT drop_job('wide')")
    db.run("DROP TABLE wide")


def run(report: Report, db: Database, kafka: Kafka, messages: int) -> None:
    fields = messages * FIELDS_FOR_A_MESSAGE
    report.begin(f"The time for a field, of about {fields:,} in all")
    for case in CASES:
        contenders, sent, topics = {}, {}, []
        for width in WIDTHS:
            draw = random.Random(width)
            samples = [case.message(width, draw) for _ in range(DISTINCT_MESSAGES)]
            times = max(1, fields // sum(map(len, samples)))
            topics.append(kafka.create_topic())
            kafka.produce(topics[-1], [json.dumps(each) for each in samples] * times)
            sent[width] = sum(map(len, samples)) * times
            stored = sent[width] // 2 if case.strangers else sent[width]
            contenders[str(width)] = partial(loading, db, topics[-1], width, stored)
        seconds = race(contenders, report.runs)
        narrow, *wide = (seconds[str(width)] / sent[width] for width in WIDTHS)
        for width, ours in zip(WIDTHS[1:], wide, strict=True):
            work = f"{case.title}, {width:,} columns"
            report.compare(work, ours, f"{WIDTHS[0]} columns", narrow, 2, nanoseconds)
        for topic in topics:
            kafka.delete_topic(topic)


def nanoseconds(seconds: float) -> str:
    return f"{seconds * 1e9:.0f} ns"
