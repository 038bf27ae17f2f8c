"""What a tool did, on its way to the server."""

from typing import Any, NamedTuple

from foureyes_sdk import values, wire
from foureyes_sdk.action import Action
from foureyes_sdk.channel import Channel


class Report(NamedTuple):
    action_id: str
    claim_id: str | None
    outcome: str
    result: Any
    duration_ms: int

    async def send(self, channel: Channel) -> Action:
        """Try once. Raises Unavailable or ApiError."""
        path = f"/v1/actions/{self.action_id}/result"
        answer = await channel.ask(path, self._body(self.result), retry=False)
        if answer.status in (400, 413, 422):
            # A proxy may take less than the server does. The outcome matters more than the result.
            summary = values.truncated(wire.encode(self.result))
            answer = await channel.ask(path, self._body(summary), retry=False)
        return answer.action()

    def _body(self, result: Any) -> bytes:
        fields = {"claim_id": self.claim_id, "outcome": self.outcome, "result": result}
        return wire.encode({**fields, "duration_ms": self.duration_ms})


def never_started(action_id: str, claim_id: str) -> Report:
    """The report for a claim that was won, but whose answer did not reach the caller in time."""
    result = {"error": "NotStarted", "message": "The tool was claimed and never started."}
    return Report(action_id, claim_id, "failed", result, 0)
