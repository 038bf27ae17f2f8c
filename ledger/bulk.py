"""Set-based statements: many rows, in several tables, for one round trip."""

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
    Select,
    Table,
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

Row = tuple[Any, ...]
"""A value for each of a table's columns, in their order."""
Mode = Literal["insert", "upsert", "ignore"]
Write = tuple[Table, Mode, Sequence[Row]]
Statement = tuple[str, Row]
Shape = tuple[tuple[Table, Mode], ...]

_encode = msgspec.json.Encoder().encode


def write(connection: Connection, writes: Iterable[Write]) -> None:
    """Store rows. An upsert must not name one key twice."""
    writes = [each for each in writes if each[2]]
    if connection.dialect.name == "sqlite":
        for table, mode, rows in writes:
            connection.exec_driver_sql(sqlite_insert(table, mode, "?"), (_encode(rows),))
    elif writes:
        text = _postgresql_statement("SELECT", shape_of(writes), None)
        connection.exec_driver_sql(text, tuple(json_list(rows) for _, _, rows in writes))


def guarded(writes: Sequence[Write], guard: str, values: Row) -> Statement:
    """For libpq: store the rows if the query `guard` gives a row, and give that row."""
    text = _postgresql_statement(guard, shape_of(writes), len(values) + 1)
    return text, (*values, *json_lists(writes))


def shape_of(writes: Sequence[Write]) -> Shape:
    return tuple([(table, mode) for table, mode, _ in writes])


def json_lists(writes: Sequence[Write]) -> list[bytes]:
    return [_encode(rows) for _, _, rows in writes]


def lookup(
    dialect: str, query: Select[*tuple[Any, ...]], column: Column[Any], parameter: str
) -> Select[*tuple[Any, ...]]:
    """`query.where(among(column, parameter))` as one index probe for each value.

    PostgreSQL would otherwise keep the plan that it made while the table was small, which reads
    every row of the tenant.
    """
    if dialect == "sqlite":
        return query.where(among(column, parameter))
    values = func.json_array_elements_text(cast(bindparam(parameter, type_=Text), JSON))
    wanted = values.table_valued("value")
    value = cast(wanted.c.value, BigInteger) if _cast(column) else wanted.c.value
    found = query.where(column == value).correlate(wanted).limit(literal_column("1")).lateral()
    return select(found).select_from(wanted.join(found, true()))


def lookup_beginnings(
    dialect: str, query: Select[*tuple[Any, ...]], column: Column[Any], parameter: str
) -> Select[*tuple[Any, ...]]:
    """The rows whose `column`, in hex, begins with one of a `json_list`: an index range each."""
    values = bindparam(parameter, type_=Text)
    if dialect == "sqlite":
        wanted = func.json_each(values).table_valued("value")
    else:
        wanted = func.json_array_elements_text(cast(values, JSON)).table_valued("value")
    found = query.where(
        column >= wanted.c.value, column < wanted.c.value.op("||")(literal_column("'g'"))
    )
    if dialect == "sqlite":
        return found.select_from(wanted.join(column.table, true()))
    each = found.correlate(wanted).offset(literal_column("0")).lateral()
    return select(each).select_from(wanted.join(each, true()))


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
def _postgresql_statement(guard: str, shape: Shape, first_parameter: int | None) -> str:
    steps = [f"guard AS MATERIALIZED ({guard})"]
    for number, (table, mode) in enumerate(shape):
        fields = ",".join(f"(r->>{index}){_cast(column)}" for index, column in enumerate(table.c))
        rows = "%s" if first_parameter is None else f"${first_parameter + number}"
        source = (
            f"SELECT {fields} FROM jsonb_array_elements({rows}::jsonb) r WHERE EXISTS (TABLE guard)"
        )
        steps.append(f"w{number} AS ({_insert(table, mode, source)})")
    return f"WITH {','.join(steps)} TABLE guard"


@cache
def sqlite_insert(table: Table, mode: Mode, json_bytes: str) -> str:
    fields = ",".join(f"json_extract(value,'$[{index}]')" for index in range(len(table.c)))
    source = f"SELECT {fields} FROM json_each(CAST({json_bytes} AS TEXT)) WHERE true"
    return _insert(table, mode, source)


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
