"""From one recorded conversation, in OpenAI's chat form, to the notes that it amounts to."""

import hmac
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from authz.assess import Call, identify, ids_in_result
from authz.policy import Policy
from foureyes.errors import TooLarge
from foureyes.service.audit.imports.revisions import content_hash
from foureyes.service.inputs import BusinessId, Note, validate
from ledger import codec
from ledger.envelope import Envelope
from projections.filters import Id, Time
from projections.threads import IMPORTED_PREFIX

MAX_NOTE_BYTES = 8 << 20

_CALL_KEY = re.compile(r"(tool|function)_?(call|use|invocation)s?", re.IGNORECASE)
_CALL_BLOCK = re.compile(r"^tool-(?!result)|tool_(call|use)$|^function_call$")
_BLANK_IS_ABSENT = BeforeValidator(lambda value: None if value == "" else value)
_SECONDS = BeforeValidator(lambda value: float(value) if isinstance(value, Decimal) else value)
_When = Annotated[
    Time | None,
    _BLANK_IS_ABSENT,
    _SECONDS,
    Field(validation_alias=AliasChoices("timestamp", "created_at", "created")),
]
_OptionalId = Annotated[BusinessId | None, _BLANK_IS_ABSENT]


def _call_in_another_form(message: dict[str, Any]) -> str | None:
    """The key or the type of block under which another provider or framework keeps a call."""
    if message.get("role") in ("tool", "function"):
        return None
    given = (message.get("content"), message.get("parts"))
    parts = [part for each in given for part in (each if isinstance(each, list) else [each])]
    if not (message.get("tool_calls") or message.get("function_call")):
        parts += [message, message.get("additional_kwargs")]
    holders = [part for part in parts if isinstance(part, dict)]
    for holder in holders:
        for key, value in holder.items():
            if key == "type" and holder is not message and _CALL_BLOCK.search(str(value)):
                return str(value)
            if value and isinstance(value, list | dict) and _CALL_KEY.fullmatch(key):
                return str(key)
    return None


class Function(BaseModel):
    name: Id
    arguments: Any = None


class ToolCall(BaseModel):
    id: Any = None
    function: Function
    facts: dict[str, Any] | None = None


class Message(BaseModel):
    role: Id
    content: Any = None
    name: Any = None
    tool_calls: list[ToolCall] | None = None
    function_call: Function | None = None
    tool_call_id: Any = None
    is_error: bool | None = None
    timestamp: _When = None

    @model_validator(mode="before")
    @classmethod
    def _loses_nothing(cls, given: Any) -> Any:
        """Refuses a message whose call or text is in a form that we would overlook."""
        if isinstance(given, dict):
            if form := _call_in_another_form(given):
                raise ValueError(f"`{form[:60]}` is not OpenAI's form. Convert it to `tool_calls`")
            if given.get("role") == "user" and "content" not in given:
                raise ValueError("a user's message has no `content`. Put its text there")
        return given


class Conversation(BaseModel):
    """Fields that are not named here are ignored: recordings carry many of their own."""

    id: _OptionalId = Field(
        None, validation_alias=AliasChoices("id", "conversation_id", "request_id")
    )
    conversation_id: _OptionalId = None
    messages: list[Message]
    on_behalf_of: _OptionalId = None
    timestamp: _When = None


@dataclass
class _Entry:
    """A message, or one of its calls with the message that answered it."""

    message: Message
    time: datetime | None
    turn: int
    call: ToolCall | None = None
    answer: Message | None = None


@dataclass
class Converter:
    policy: Policy
    owner: str
    secret: bytes
    now: datetime
    error_prefix: str = "Error"

    def notes(self, recorded: Any) -> list[Note]:
        """The notes of one conversation, or a `Refusal` that names what is wrong with it."""
        conversation = validate(
            Conversation, {"messages": recorded} if isinstance(recorded, list) else recorded
        )
        entries = _entries(conversation)
        request_id = conversation.id or f"import_{self.digest(content_hash(recorded))}"
        ids, chain = [], request_id
        for entry in entries:
            # A note's id is a hash of all that was said so far, so a recording that has grown since
            # its last import adds only its new end. `revisions` covers results and facts.
            said = entry.call.function.model_dump() if entry.call else entry.message.content
            ids.append(chain := self.digest(content_hash(said, chain, entry.message.role)))
        intent = next((each for each in entries if each.message.role == "user"), None)
        notes = []
        for entry, note_id in zip(entries, ids, strict=True):
            content = entry.message.content
            note = Note.model_construct(
                id=f"{IMPORTED_PREFIX}{note_id}",
                type="intent" if entry is intent else "message",
                request_id=request_id,
                conversation_id=conversation.conversation_id or request_id,
                on_behalf_of=conversation.on_behalf_of,
                occurred_at=entry.time,
                name=None if entry is intent else entry.message.role,
                body={"text" if isinstance(content, str) else "content": content},
            )
            if entry.call:
                self._describe_call(note, entry.call, entry.answer)
            if len(codec.dumps(note.body)) > MAX_NOTE_BYTES:
                raise TooLarge("too_large", f"messages.{entry.turn}: over 8 MiB. Shorten it.")
            notes.append(note)
        return notes

    def digest(self, text: str) -> str:
        # Keyed, because ids outlive an erasure: a plain hash would confirm a guess at the text.
        return hmac.digest(self.secret, f"import\n{text}".encode(), "sha256").hex()[:32]

    def _describe_call(self, note: Note, made: ToolCall, answer: Message | None) -> None:
        arguments = made.function.arguments
        arguments = {} if arguments in (None, "") else _parsed(arguments)
        note.type, note.name, note.status = "tool_call", made.function.name, "unknown"
        note.body = {"arguments": arguments}
        if made.facts:
            note.body["facts"] = made.facts
        result = _text_of(answer.content) if answer else None
        if answer:
            note.body["result"] = answer.content
            failed = answer.is_error
            if failed is None and self.error_prefix and isinstance(result, str):
                failed = result.startswith(self.error_prefix)
            note.status = "failed" if failed else "succeeded"
        time = note.occurred_at or self.now
        ids = ids_of_call(self.policy, self.owner, note.name, note, note.body, time)
        note.business_id, note.related_ids = ids


def ids_of_call(
    policy: Policy,
    owner: str,
    tool: str,
    note: Note | Envelope,
    body: Any,
    time: datetime,
) -> tuple[str | None, list[str]]:
    """The business id and the related ids that the policy takes from an imported call."""
    if not isinstance(body, dict) or not isinstance(arguments := body.get("arguments"), dict):
        return None, []
    facts, result = body.get("facts", {}), _parsed(_text_of(body.get("result")))
    call = Call(owner, tool, arguments, note.request_id or "", facts, note.on_behalf_of)
    call = identify(policy, call, time)
    related = (*call.related_ids, *ids_in_result(policy, call, result, time)[0])
    return call.business_id, list(related)


def _entries(conversation: Conversation) -> list[_Entry]:
    entries: list[_Entry] = []
    # The calls of the latest turn that made any, and all calls by id, until they are answered.
    latest: list[_Entry] = []
    by_id: dict[str, list[_Entry]] = {}
    time = conversation.timestamp
    for turn, message in enumerate(conversation.messages):
        time = message.timestamp or time
        if message.role in ("tool", "function") and (asked := _asked(message, latest, by_id)):
            asked.answer = message
            continue
        calls = message.tool_calls or []
        if message.function_call and not calls:
            calls = [ToolCall(function=message.function_call)]
        if message.content not in (None, "", []):
            entries.append(_Entry(message, time, turn))
        if calls:
            made = [_Entry(message, time, turn, call) for call in calls]
            entries += made
            latest = made[::-1]
            for entry in latest:
                if entry.call and entry.call.id:
                    by_id.setdefault(str(entry.call.id), []).append(entry)
    return entries


def _asked(answer: Message, latest: list[_Entry], by_id: dict[str, list[_Entry]]) -> _Entry | None:
    """The call that a result answers: by its id or, where ids are empty or reused, by order."""
    waiting = by_id.get(str(answer.tool_call_id), latest) if answer.tool_call_id else latest
    while waiting:
        if (entry := waiting.pop()).answer is None:
            return entry
    return None


def _text_of(content: Any) -> Any:
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        return "".join(str(part["text"]) for part in content)
    return content


def _parsed(value: Any) -> Any:
    """The JSON that a text holds. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(codec.BadJSON):
            return codec.loads_untrusted(value.encode(errors="backslashreplace"))
    return value
