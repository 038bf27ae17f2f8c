"""Sending the statements that every write runs, at the least cost.

They go to the driver itself, because SQLAlchemy's cursors and results cost more than they do.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Connection, Dialect

Row = tuple[Any, ...]


class Statement(NamedTuple):
    """SQL as the driver takes it."""

    text: str
    values: Sequence[Any] | Mapping[str, Any] = ()


def bound(connection: Connection, query: ClauseElement, **values: Any) -> Statement:
    """`query` is compiled once, so build it once."""
    text, defaults, order = _compiled(query, connection.dialect)
    values = defaults | values
    return Statement(text, values if order is None else [values[name] for name in order])


def fetch(connection: Connection, query: ClauseElement, **values: Any) -> list[Row]:
    return send(connection, [bound(connection, query, **values)])


def send(connection: Connection, statements: Sequence[Statement]) -> list[Row]:
    """Run the statements in order, in one round trip. Gives the rows of the last."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        cursors = [driver.execute(*statement) for statement in statements]
        return cursors[-1].fetchall()  # type: ignore[no-any-return]
    try:
        if len(statements) == 1:
            cursor = _execute(driver, statements[0])
        else:
            with driver.pipeline():
                for statement in statements:
                    cursor = _execute(driver, statement)
    except Exception:
        if driver.closed:
            connection.invalidate()
        raise
    return cursor.fetchall() if cursor.rownumber is not None else []


def _execute(driver: Any, statement: Statement) -> Any:
    return driver.execute(statement.text, statement.values or None, prepare=bool(statement.values))


@lru_cache(maxsize=128)
def _compiled(
    query: ClauseElement, dialect: Dialect
) -> tuple[str, dict[str, Any], Sequence[str] | None]:
    compiled: Any = query.compile(dialect=dialect)
    return str(compiled), dict(compiled.params), compiled.positiontup
