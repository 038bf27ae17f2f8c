"""What a list of actions or events may be asked for.

To add an audit filter, give `Criteria` a field with a title and a description, and apply it in
search.py. The API, the dashboard's form, the commands' options, exports and the hints for an empty
search all follow from the field. The title needs its Chinese, and docs/audit.md a row.
"""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from approvals.action import Status
from authz.labels import Where, is_label_name, is_label_value, where_of
from authz.terms import ID_PATTERN, MAX_ID_CHARACTERS, Risk

MAX_PAGE = 1000


def _in_utc(time: datetime) -> datetime:
    if not 1970 < time.year < 9000:
        raise ValueError("write a date as 2030-01-31, with a year from 1971 to 8999")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def label_filter(text: str | None) -> Where:
    """From `region:east`, or from several with commas between. Two of one name allow either."""
    values: dict[str, list[str]] = {}
    for part in re.split(r"[,，](?=\s*[\w-]+\s*[:=：])", text) if text else ():
        name, *value = (each.strip() for each in re.split("[:=：]", part, maxsplit=1))
        if not (value and is_label_name(name) and is_label_value(value[0])):
            raise ValueError("write a label's name and its value, as in region:east")
        values.setdefault(name, []).extend(value)
    return where_of(values)


def _amount(given: object, parse: ValidatorFunctionWrapHandler) -> object:
    try:
        return parse(given)
    except ValueError:
        raise ValueError("write a number with digits alone, such as 1000 or 0.25") from None


def _names_labels(text: str) -> str:
    label_filter(text)
    return text


LabelFilter = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_names_labels)]
Amount = Annotated[Decimal, Field(strict=False, allow_inf_nan=False), WrapValidator(_amount)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS, pattern=ID_PATTERN)]
Principal = Annotated[str, Field(max_length=MAX_ID_CHARACTERS + 8, pattern=ID_PATTERN)]
Time = Annotated[datetime, Field(strict=False), AfterValidator(_in_utc)]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(100, ge=1, le=MAX_PAGE)
    cursor: str | None = Field(
        None, pattern=r"^[0-9]{1,18}(\.[0-9]{1,18})?$", description="The last `next_cursor`."
    )


def place_of(cursor: str) -> int:
    return int(cursor.partition(".")[0])


class Facets(BaseModel):
    """The filters that the queue shares with the audit search."""

    model_config = ConfigDict(extra="forbid")

    request_id: Id | None = Field(None, title="Request", description="One request or agent run.")
    business_id: Id | None = Field(
        None, title="Business id", description="A business id or a related id."
    )
    agent: Id | None = Field(None, title="Agent", description="The agent's bare name.")
    on_behalf_of: Id | None = Field(
        None, title="End user", description="The end user that the agent acted for."
    )
    tool: Id | None = Field(None, title="Tool", description="The tool's name.")
    risk: Risk | None = Field(None, title="Risk", description="The action's risk now.")
    conversation_id: Id | None = Field(
        None, title="Conversation", description="One chat, with all its requests."
    )
    label: LabelFilter | None = Field(
        None, title="Label", description="A label and its value, such as `region:east`."
    )


class QueueFilter(Facets, Paging):
    status: Literal["pending", "unknown", "suggested"] | None = Field(
        None,
        description="Pending and unknown if absent. `suggested` gives what waits for a rating.",
    )
    min_amount: Amount | None = Field(None, description="Inclusive. Leaves out what has no amount.")
    max_amount: Amount | None = Field(None, description="Inclusive. Leaves out what has no amount.")


class Criteria(Facets):
    """The audit filters, which searches and exports share."""

    action_id: Id | None = Field(None, title="Action", description="One action.")
    since: Time | None = Field(
        None, title="From", description="From this date or time. UTC unless it has an offset."
    )
    until: Time | None = Field(
        None, title="Until", description="Up to, and not including, this date or time."
    )
    actor: Principal | None = Field(
        None, title="Actor", description="Who acted, such as `user:mei` or `agent:support-bot`."
    )
    approver: Principal | None = Field(
        None, title="Approver", description="Someone who voted, such as `user:mei`."
    )
    status: Status | None = Field(None, title="Status", description="The action's status now.")
    rule: Id | None = Field(
        None, title="Rule", description="A rule's or limit's name, or a reason's code."
    )
    policy_version: int | None = Field(
        None, ge=0, le=2**31, title="Policy version", description="The policy that decided it."
    )


class ActionFilter(Criteria, Paging):
    order: Literal["asc", "desc"] = "asc"


class EventFilter(ActionFilter):
    type: Id | None = None


class AuditFilter(NamedTuple):
    """A field of `Criteria`, as a form or a command needs to know it."""

    title: str
    description: str
    kind: Literal["text", "time", "number", "choice"]
    """Only a `text` can be misspelt, or hold a customer's id."""
    choices: tuple[str, ...] = ()


@cache
def audit_filters() -> dict[str, AuditFilter]:
    filters = {}
    for name, field in Criteria.model_json_schema()["properties"].items():
        words = field["title"], field["description"]
        match field["anyOf"][0]:
            case {"enum": choices}:
                filters[name] = AuditFilter(*words, "choice", tuple(choices))
            case {"type": "boolean"}:
                filters[name] = AuditFilter(*words, "choice", ("true", "false"))
            case {"format": "date-time"}:
                filters[name] = AuditFilter(*words, "time")
            case {"type": "integer" | "number"}:
                filters[name] = AuditFilter(*words, "number")
            case _:
                filters[name] = AuditFilter(*words, "text")
    return filters


def filters_of_kind(kind: str) -> list[str]:
    return [name for name, each in audit_filters().items() if each.kind == kind]
