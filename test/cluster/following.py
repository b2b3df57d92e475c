"""What the tests of followers share. Their job is called `shop`."""

import threading
from typing import Any, Self

import psycopg
from loading import ids

from harness import Database, wait_until

START = "SELECT start('shop')"
WORKERS = "SELECT * FROM pg_stat_activity WHERE backend_type = 'kafka_source shop' AND datname = %s"


class Follower:
    """A session that calls `follow`, until the `with` ends."""

    def __init__(self, db: Database, *settings: str) -> None:
        self.session = db.connect()
        self.error: psycopg.Error | None = None
        for setting in settings:
            self.session.run(f"SET {setting}")
        self._thread = threading.Thread(target=self._follow)

    def _follow(self) -> None:
        self.error = self.session.error("CALL follow('shop')")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        while self._thread.is_alive():
            self.session.connection.cancel()
            self._thread.join(1)


def workers(db: Database) -> list[Any]:
    return db.rows(WORKERS, db.name)


def wait_for_workers(db: Database, count: int) -> list[Any]:
    wait_until(lambda: len(workers(db)) == count, what=f"{count} workers")
    return workers(db)


def wait_for_ids(db: Database, expected: Any, table: str = "events") -> None:
    """Until the table has as many rows, which must then be these."""
    expected = sorted(expected)
    wait_until(lambda: len(ids(db, table)) >= len(expected), 60, f"{len(expected)} rows")
    assert ids(db, table) == expected


def states(db: Database) -> list[str]:
    return db.column("SELECT state FROM status() ORDER BY topic, partition")
