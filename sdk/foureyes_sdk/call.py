"""A call to propose, and the keys by which the server knows it again.

Two calls are the same if they agree in tool, arguments, end user and ids. A call's first key covers
its request, its place there, the tool and the arguments. The server refuses that key if it belongs
to a call for another end user or other ids, and the call then takes its `next_key`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from foureyes_sdk import wire
from foureyes_sdk.action import Action
from foureyes_sdk.request import Request

ErrorTypes = tuple[type[BaseException], ...]


@dataclass(slots=True)
class Call:
    request: Request
    tool: str
    arguments: dict[str, Any]
    key: str
    details: dict[str, Any] = field(default_factory=dict)
    """The proposal's optional fields, such as `facts`."""
    no_effect: ErrorTypes = ()
    facts_now: Callable[[Action], Awaitable[Any]] | None = None
    """Looks the facts up again, for the arguments that are about to run."""
    may_join: bool = True
    """False for a call that is known to be wanted as well as its twin, and not in its place."""
    hidden: tuple[Any, ...] = ()
    """What the tool is given besides its arguments, such as `self`. foureyes never sees it."""

    @property
    def ids(self) -> tuple[Any, ...]:
        """What tells it from another call with the same tool and arguments."""
        request, details = self.request, self.details
        return (
            request.on_behalf_of,
            details.get("business_id", request.business_id),
            *sorted({*map(str, request.related_ids), *details.get("related_ids", ())}),
        )

    def unseen(self, action: Action | None = None) -> tuple[Any, ...]:
        """`hidden`, unless an id from the tool or the policy says what the call acts on."""
        has_own_id = action and action.business_id not in (None, self.request.business_id)
        is_named = has_own_id or self.details.get("business_id") or self.details.get("related_ids")
        return () if is_named else self.hidden

    def next_key(self) -> str:
        return wire.digest(self.key, self.ids)

    def proposal(self) -> dict[str, Any]:
        request = self.request
        body = {
            "tool": self.tool,
            "arguments": self.arguments,
            "request_id": request.id,
            "conversation_id": request.conversation_id,
            "idempotency_key": self.key,
            "on_behalf_of": request.on_behalf_of,
            "business_id": request.business_id,
            "callback_url": request.callback_url,
            "model": request.model,
            "prompt_version": request.prompt_version,
            **self.details,
        }
        if request.related_ids:
            body["related_ids"] = [*request.related_ids, *self.details.get("related_ids", ())]
        return {name: value for name, value in body.items() if value is not None}
