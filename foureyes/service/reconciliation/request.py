"""What a reconciliation is asked to do."""

import io
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from authz.terms import ID_PATTERN
from projections.filters import Id, Time

OWN_FIELDS = ("id", "business_id", "request_id")
PAYLOAD_PARTS = ("args", "result", "facts")


class Pair(NamedTuple):
    """A column of the statement, and the field of an action or the value that it goes with."""

    column: str
    other: str

    @classmethod
    def of(cls, text: str) -> "Pair":
        column, _, other = text.replace("＝", "=").partition("=")
        return cls(column.strip(), other.strip())


def _column_and_field(text: str) -> str:
    column, field = Pair.of(text)
    part, *names = field.split(".")
    if not column or not (field in OWN_FIELDS or (part in PAYLOAD_PARTS and names and all(names))):
        raise ValueError(
            "write COLUMN=FIELD, as in amount=args.amount. "
            "A field is args.NAME, result.NAME, facts.NAME, id, business_id or request_id"
        )
    return f"{column}={field}"


def _column_and_value(text: str) -> str:
    if not all(Pair.of(text)):
        raise ValueError("write COLUMN=VALUE, as in type=refund")
    return text


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise ValueError("name an encoding, such as gbk, utf-16 or cp1252") from None
    return name


_Text = Annotated[str, Field(max_length=256, pattern=ID_PATTERN)]
_Field = Annotated[_Text, AfterValidator(_column_and_field)]


class Reconciliation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: Id
    match: list[_Field] = Field(
        min_length=1, max_length=8, description="COLUMN=FIELD. Together they name one action."
    )
    compare: list[_Field] = Field([], max_length=16, description="COLUMN=FIELD. They must agree.")
    since: Time | None = Field(None, description="Actions claimed from this date or time.")
    until: Time | None = Field(None, description="Actions claimed before this date or time.")
    only: list[Annotated[_Text, AfterValidator(_column_and_value)]] = Field(
        [], max_length=16, description="COLUMN=VALUE. Other rows are left out."
    )
    encoding: Annotated[Id, AfterValidator(_encoding)] = Field("utf-8", description="Of a CSV.")
    sheet: Id | None = Field(None, description="Of a workbook, if several have the columns.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, if the file does not show it."
    )
    sign: Literal["positive", "negative"] | None = Field(
        None, description="How the statement writes this tool's amounts, if it has both signs."
    )

    @model_validator(mode="after")
    def _period_is_not_empty(self) -> Self:
        if self.since and self.until and self.until <= self.since:
            raise ValueError("that period is empty. `until` is not included, so give a later one")
        return self

    @property
    def pairs(self) -> list[Pair]:
        """Those to match, then those to compare."""
        return [Pair.of(each) for each in (*self.match, *self.compare)]
