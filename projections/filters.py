"""What a list may be asked for."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from approvals.action import Status
from authz.terms import ID_PATTERN, MAX_ID_CHARACTERS, Risk

MAX_PAGE = 1000


def _in_utc(time: datetime) -> datetime:
    if not 1970 < time.year < 9000:
        raise ValueError("write a date as 2030-01-31, with a year from 1971 to 8999")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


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
    model_config = ConfigDict(extra="forbid")

    request_id: Id | None = None
    conversation_id: Id | None = None
    business_id: Id | None = Field(None, description="A business id or a related id.")
    agent: Id | None = Field(None, description="The agent's bare name.")
    on_behalf_of: Id | None = None
    tool: Id | None = None
    risk: Risk | None = None


class QueueFilter(Facets, Paging):
    status: Literal["pending", "unknown", "suggested"] | None = Field(
        None, description="Pending and unknown if absent. `suggested` gives those not yet rated."
    )


class Criteria(Facets):
    action_id: Id | None = None
    since: Time | None = Field(None, description="Inclusive. UTC unless it has an offset.")
    until: Time | None = Field(None, description="Exclusive.")
    actor: Principal | None = Field(None, description="Such as `agent:support-bot`.")
    approver: Principal | None = Field(None, description="Someone who voted, such as `user:mei`.")
    status: Status | None = Field(None, description="The action's status now.")
    rule: Id | None = Field(None, description="A rule's or limit's name, or a reason's code.")
    policy_version: int | None = Field(None, ge=0, le=2**31)


class ActionFilter(Criteria, Paging):
    order: Literal["asc", "desc"] = "asc"


class EventFilter(ActionFilter):
    type: Id | None = None
