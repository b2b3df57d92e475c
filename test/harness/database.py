"""A connection to PostgreSQL, with terse ways to ask it things."""

from typing import Any, Self

import psycopg
from psycopg import sql
from psycopg.errors import Diagnostic
from psycopg.rows import namedtuple_row
from psycopg.types.json import JsonbDumper


class Database:
    """An autocommit connection. Parameters (`%s`) become literals, so they work in DDL too."""

    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.notices: list[str] = []
        """Each as `WARNING: message`, with its detail and hint on further lines."""
        self.connection: psycopg.Connection[Any] = psycopg.connect(
            conninfo,
            autocommit=True,
            cursor_factory=psycopg.ClientCursor,
            row_factory=namedtuple_row,
        )
        self.connection.adapters.register_dumper(dict, JsonbDumper)
        self.connection.add_notice_handler(self._collect)
        self.name = self.connection.info.dbname
        self.pid = self.connection.info.backend_pid
        self._siblings: list[Database] = []

    def _collect(self, notice: Diagnostic) -> None:
        lines = (notice.message_primary, notice.message_detail, notice.message_hint)
        self.notices.append(f"{notice.severity}: " + "\n".join(filter(None, lines)))

    def run(self, query: str | sql.Composed, *parameters: object) -> psycopg.Cursor[Any]:
        return self.connection.execute(query, parameters or None)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        """Named tuples."""
        return self.run(query, *parameters).fetchall()

    def row(self, query: str, *parameters: object) -> Any:
        rows = self.rows(query, *parameters)
        assert len(rows) == 1, f"expected one row, got {rows}"
        return rows[0]

    def column(self, query: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.rows(query, *parameters)]

    def value(self, query: str, *parameters: object) -> Any:
        (value,) = self.row(query, *parameters)
        return value

    def error(self, query: str, *parameters: object) -> psycopg.Error:
        """The error that the server must answer with; see its `sqlstate`, `diag` and text."""
        try:
            self.run(query, *parameters)
        except psycopg.Error as error:
            if error.sqlstate is None:
                raise
            return error
        raise AssertionError(f"no error from: {query}")

    def create_server(self, name: str, bootstrap_servers: str, **options: str) -> None:
        pairs = {"bootstrap_servers": bootstrap_servers, **options}.items()
        self.run(
            sql.SQL("CREATE SERVER {} FOREIGN DATA WRAPPER kafka_source OPTIONS ({})").format(
                sql.Identifier(name),
                sql.SQL(", ").join(sql.SQL("{} {}").format(sql.Identifier(k), v) for k, v in pairs),
            )
        )

    def connect(self, **parameters: str) -> "Database":
        """Another connection to this database, say as another `user`; closed with this one."""
        sibling = Database(psycopg.conninfo.make_conninfo(self.conninfo, **parameters))
        self._siblings.append(sibling)
        return sibling

    def close(self) -> None:
        for sibling in self._siblings:
            sibling.close()
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
