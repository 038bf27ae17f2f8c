"""Sending the statements that every write runs, at the least cost.

They go to the driver itself, because SQLAlchemy's cursors and results cost more than they do.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Connection, Dialect

Row = tuple[Any, ...]


class Statement(NamedTuple):
    """SQL as the driver takes it."""

    text: str
    values: Sequence[Any] | Mapping[str, Any] = ()


def fetch(connection: Connection, query: ClauseElement, **values: Any) -> list[Row]:
    """All the rows of a query. It is compiled once, so build it once."""
    text, defaults, order = _compiled(query, connection.dialect)
    values = defaults | values
    statement = Statement(text, values if order is None else [values[name] for name in order])
    return send(connection, statement).fetchall()  # type: ignore[no-any-return]


def send(connection: Connection, statement: Statement) -> Any:
    """Gives the driver's cursor."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        return driver.execute(*statement)
    return driver.execute(statement.text, statement.values or None, prepare=bool(statement.values))


class Backlog:
    """Lets PostgreSQL work through statements while Python goes on. SQLite cannot."""

    def __init__(self) -> None:
        self._pipeline: AbstractContextManager[Any] | None = None

    def allow(self, connection: Connection) -> bool:
        """If True: until `wait`, `send` does not wait for answers, and SQLAlchemy may not query."""
        if self._pipeline is None and connection.dialect.name != "sqlite":
            driver: Any = connection.connection.driver_connection
            pipeline = driver.pipeline()
            pipeline.__enter__()
            self._pipeline = pipeline
        return self._pipeline is not None

    def wait(self) -> None:
        """Raises the error of the first statement that failed."""
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.__exit__(None, None, None)


@lru_cache(maxsize=128)
def _compiled(
    query: ClauseElement, dialect: Dialect
) -> tuple[str, dict[str, Any], Sequence[str] | None]:
    compiled: Any = query.compile(dialect=dialect)
    return str(compiled), dict(compiled.params), compiled.positiontup
