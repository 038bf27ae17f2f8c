"""What callers send. The HTTP API, Kafka and the dashboard all validate with these."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from approvals.action import Outcome, Verdict
from authz.terms import MAX_RELATED_IDS, Cap
from foureyes.errors import Invalid
from foureyes.service.addresses import without_addresses
from projections.events import NoteType
from projections.filters import Id, Time

MAX_NOTES = 1000
MAX_WAIT_SECONDS = 60
MAX_COMMENT_CHARACTERS = 10_000
MAX_REPORTED_ERRORS = 20

Model = TypeVar("Model", bound=BaseModel)


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _text(shortest: int) -> tuple[AfterValidator, WithJsonSchema]:
    """Counted by hand, because pydantic's own limits refuse half an emoji."""

    def check(text: str) -> str:
        if len(text.strip()) < shortest or len(text) > MAX_COMMENT_CHARACTERS:
            raise ValueError(f"write {shortest} to {MAX_COMMENT_CHARACTERS:,} characters")
        return text

    schema = {"type": "string", "minLength": shortest, "maxLength": MAX_COMMENT_CHARACTERS}
    return AfterValidator(check), WithJsonSchema(schema)


BusinessId = Annotated[Id, BeforeValidator(_number_as_text)]
ConversationId = Annotated[
    BusinessId | None, Field(description="The chat that the request is a turn of.")
]
RelatedIds = Annotated[list[BusinessId], Field(max_length=MAX_RELATED_IDS)]
Comment = Annotated[str, *_text(0)]
Explanation = Annotated[str, *_text(1)]
KeptReason = Annotated[
    Explanation,
    AfterValidator(without_addresses),
    Field(description="It outlasts erasures, so email addresses in it are masked."),
]
Milliseconds = Annotated[float, Field(strict=False, ge=0, le=1e12)]
Tokens = Annotated[int, Field(ge=0, le=10**12)]
JsonObject = dict[str, Any]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Proposal(Input):
    tool: Id
    arguments: JsonObject
    request_id: Id = Field(description="One user request or agent run.")
    conversation_id: ConversationId = None
    idempotency_key: Id | None = Field(
        None, description="Required, here or as the `Idempotency-Key` header."
    )
    business_id: BusinessId | None = Field(None, description="What the action is about.")
    related_ids: RelatedIds | None = None
    on_behalf_of: Id | None = Field(None, description="The bare name of the agent's user.")
    facts: JsonObject | None = Field(None, description="Looked up by code, not by the model.")
    model: Id | None = Field(None, description="The model that made the call.")
    prompt_version: BusinessId | None = Field(None, description="That of the agent's prompt.")
    reason: Comment | None = None
    compensates: Id | None = Field(None, description="The id of the action that this undoes.")
    callback_url: Annotated[str, Field(max_length=2000)] | None = None
    claim: bool = Field(False, description="Also claim the action, if the policy lets it run.")
    claim_id: Id | None = Field(None, description="Random, for one attempt, and never saved.")


class VoteInput(Input):
    decision: Verdict
    revision: int = Field(ge=1, description="The revision that the voter saw.")
    comment: Comment | None = None
    arguments: JsonObject | None = Field(None, description="To edit: all the new arguments.")


class WithdrawInput(Input):
    comment: Comment | None = None


class TakeInput(Input):
    over: bool = Field(False, description="Take it even if a colleague has it.")


class ReleaseInput(Input):
    """It has no fields."""


class ClaimInput(Input):
    arguments: JsonObject = Field(description="What is about to run.")
    facts: JsonObject | None = Field(None, description="As they are now. They can only tighten.")
    claim_id: Id | None = Field(None, description="Random, for one attempt, and never saved.")
    wait: float = Field(
        0,
        strict=False,
        ge=0,
        le=MAX_WAIT_SECONDS,
        description="Seconds to wait while the action is pending. It is claimed as it is approved.",
    )


class HeartbeatInput(Input):
    claim_id: Id


class ResultInput(Input):
    claim_id: Id
    outcome: Outcome = Field(description="`failed` only if the call certainly had no effect.")
    result: Any = None
    duration_ms: Milliseconds | None = None


class CancelInput(Input):
    comment: Comment | None = None


class ResolveInput(Input):
    outcome: Literal["succeeded", "failed"]
    comment: Explanation = Field(description="How you found out.")


class RevealInput(Input):
    reason: Explanation = Field(description="Why you need the masked values. It is recorded.")


class Usage(Input):
    """Counts of tokens. OpenAI's `prompt_tokens` and `completion_tokens` are understood too."""

    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    total_tokens: Tokens | None = None


class Note(Input):
    id: Id = Field(description="Unique for the agent. A note whose id is known is dropped.")
    alias: Id | None = Field(None, description="A later note with this id is dropped too.")
    type: NoteType
    request_id: Id
    conversation_id: ConversationId = None
    business_id: BusinessId | None = None
    related_ids: RelatedIds | None = None
    on_behalf_of: Id | None = None
    occurred_at: Time | None = None
    name: Id | None = None
    status: Id | None = None
    duration_ms: Milliseconds | None = None
    model: Id | None = None
    prompt_version: Id | None = None
    usage: Usage | None = None
    body: Any = Field(None, description="Any JSON. It is the only part that can be erased.")


class Notes(Input):
    events: list[Note] = Field(max_length=MAX_NOTES)


class HoldInput(Input):
    cap: Cap
    reason: KeptReason
    agent: Id | None = Field(None, description="The agent's bare name. Every agent if absent.")
    tool: Id | None = Field(None, description="Every tool if absent.")
    ahead: bool = Field(False, description="Accept a name that a later policy will bring.")


def validate(model: type[Model], data: object) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid_input(error.errors(include_input=False, include_url=False)) from None


def invalid_input(errors: Sequence[Any]) -> Invalid:
    """From pydantic's errors. It names fields and never repeats their values."""
    found = [
        {"field": ".".join(map(str, error["loc"]))[:300] or "body", "message": _explain(error)}
        for error in errors[:MAX_REPORTED_ERRORS]
    ]
    detail = " ".join(f"{each['field']}: {each['message']}" for each in found)
    return Invalid("invalid_input", detail, errors=found)


def _explain(error: Any) -> str:
    match error["type"]:
        case "extra_forbidden":
            return "unknown field. Remove it, or correct its spelling."
        case "missing":
            return "missing. Add it."
        case "model_type" | "dict_type" | "model_attributes_type":
            return "should be a JSON object."
        case "string_pattern_mismatch" if error["loc"][-1] == "cursor":
            return "send the `next_cursor` of the page before."
        case "string_pattern_mismatch":
            return "may not be empty or hold a control character."
    return f"{error['msg'].removeprefix('Value error, ')}."
