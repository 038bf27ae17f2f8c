"""Writing and looking up many rows, in several tables, in one round trip."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal

import msgspec
from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    FromClause,
    Join,
    Select,
    Table,
    TableValuedAlias,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from ledger.statements import Row as Row
from ledger.statements import Statement, send

Query = Select[*tuple[Any, ...]]
Mode = Literal["insert", "upsert", "ignore"]
Write = tuple[Table, Mode, Sequence[Row]]
"""Each row has a value for each of the table's columns. An upsert must not name a key twice."""

_encode = msgspec.json.Encoder().encode


def write(connection: Connection, writes: Iterable[Write]) -> None:
    """One statement on PostgreSQL, and one a table on SQLite. The rows travel as JSON."""
    writes = [each for each in writes if each[2]]
    if connection.dialect.name == "sqlite":
        for table, mode, rows in writes:
            send(connection, Statement(_sqlite(table, mode), [_encode(rows)]))
    elif writes:
        text = _postgresql(tuple([(table, mode) for table, mode, _ in writes]))
        send(connection, Statement(text, [json_list(rows) for _, _, rows in writes]))


def one(query: Query, column: Column[Any], value: Any) -> Query:
    """`query` for the row whose unique `column` has a value, read through that column's index.

    Every index starts with the tenant, so while a table is small PostgreSQL finds them all alike,
    and it keeps that plan. Only the right index gives this order.
    """
    only = query.where(column >= value, column <= value)
    return only.order_by(column).limit(literal_column("1"))


def lookup(dialect: str, query: Query, column: Column[Any], parameter: str) -> Query:
    """The row, if any, whose unique `column` has each value of a `json_list` parameter."""
    wanted = listed(dialect, parameter)
    value = cast(wanted.c.value, BigInteger) if _cast(column) else wanted.c.value
    found = query.where(column == value) if dialect == "sqlite" else one(query, column, value)
    return for_each(dialect, wanted, found, column)


def lookup_beginnings(dialect: str, query: Query, column: Column[Any], parameter: str) -> Query:
    """The rows whose `column`, in hex, begins with a value of a `json_list` parameter."""
    wanted = listed(dialect, parameter)
    end = wanted.c.value.op("||")(literal_column("'g'"))
    return for_each(dialect, wanted, query.where(column >= wanted.c.value, column < end), column)


def for_each(dialect: str, wanted: FromClause, query: Query, column: Column[Any]) -> Query:
    """Run `query` once for each wanted value, so that each costs one index probe.

    Left to choose, SQLite would read all of the tenant's rows for want of statistics, and
    PostgreSQL would keep the plan that it made while the table was small.
    """
    if dialect == "sqlite":
        return query.select_from(_LeftFirst(wanted, column.table, true()))
    each = query.correlate(wanted).offset(literal_column("0")).lateral()
    return select(each).select_from(wanted.join(each, true()))


class _LeftFirst(Join):
    """SQLite's CROSS JOIN, whose order its planner keeps."""

    inherit_cache = True


@compiles(_LeftFirst, "sqlite")
def _cross_join(element: _LeftFirst, compiler: SQLCompiler, **options: Any) -> str:
    return " CROSS JOIN ".join(
        compiler.process(s, **options) for s in (element.left, element.right)
    )


def listed(dialect: str, parameter: str) -> TableValuedAlias:
    """A `json_list` parameter, as a table with the one column `value`."""
    values = bindparam(parameter, type_=Text)
    if dialect == "sqlite":
        return func.json_each(values).table_valued("value")
    return func.json_array_elements_text(cast(values, JSON)).table_valued("value")


def json_list(values: Sequence[Any] | set[Any]) -> str:
    return _encode(values).decode()


def among(column: Column[Any], parameter: str) -> ColumnElement[Any]:
    """`column IN (...)` for a `json_list` parameter: one statement for lists of any length."""
    return _Among(column, bindparam(parameter, type_=Text))


class _Among(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Among, "sqlite")
def _among_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _among_postgresql(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    suffix = _cast(next(iter(element.clauses)))
    return f"{column} = ANY(ARRAY(SELECT json_array_elements_text({values}::json){suffix}))"


@cache
def _postgresql(targets: tuple[tuple[Table, Mode], ...]) -> str:
    steps = []
    for number, (table, mode) in enumerate(targets):
        fields = ",".join(f"(r->>{index}){_cast(column)}" for index, column in enumerate(table.c))
        source = f"SELECT {fields} FROM jsonb_array_elements(%s::jsonb) r"
        steps.append(f"w{number} AS ({_insert(table, mode, source)})")
    return f"WITH {','.join(steps)} SELECT 1"


@cache
def _sqlite(table: Table, mode: Mode) -> str:
    fields = ",".join(f"json_extract(value,'$[{index}]')" for index in range(len(table.c)))
    return _insert(table, mode, f"SELECT {fields} FROM json_each(CAST(? AS TEXT)) WHERE true")


def _insert(table: Table, mode: Mode, source: str) -> str:
    names = ",".join(f'"{column.name}"' for column in table.c)
    statement = f"INSERT INTO {table.name} ({names}) {source}"
    if mode == "insert":
        return statement
    if mode == "ignore":
        return f"{statement} ON CONFLICT DO NOTHING"
    key = ",".join(f'"{column.name}"' for column in table.primary_key)
    changes = ",".join(
        f'"{column.name}"=excluded."{column.name}"'
        for column in table.c
        if not column.primary_key and not column.info.get("fixed")
    )
    return f"{statement} ON CONFLICT ({key}) DO UPDATE SET {changes}"


def _cast(column: ColumnElement[Any]) -> str:
    return "::bigint" if isinstance(column.type, BigInteger) else ""
