"""Everything the SDK raises."""

from collections.abc import Callable
from typing import Any

from foureyes_sdk.action import Action


class FourEyesError(Exception):
    """The base of every error that the SDK raises."""


class UsageError(FourEyesError):
    """The client or a tool is set up wrongly. Nothing ran."""


class InvalidCall(FourEyesError):
    """The arguments cannot be proposed, for instance because they are not JSON. Nothing ran."""


class Unavailable(FourEyesError):
    """The server could not be reached in time. Nothing ran."""

    retry_after_seconds = 0.0


class ApiError(FourEyesError):
    """The server refused the request itself. `code` is its stable problem code."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail = status, code, detail

    def __str__(self) -> str:
        return f"foureyes answered {self.status} {self.code}: {self.detail}"


class Undelivered(FourEyesError):
    """Notes or results have not reached the server."""


class NoEffect(Exception):
    """Raise this from a tool that certainly changed nothing, to have it recorded as `failed`."""


class ActionError(FourEyesError):
    """An action gave no result. `message` is written for the model."""

    def __init__(self, action: Action, message: str | None = None) -> None:
        self.action = action
        self.message = message or action.message
        super().__init__(action, self.message)

    def __str__(self) -> str:
        return self.message


class Denied(ActionError):
    """Policy refused the call."""


class Rejected(ActionError):
    """A reviewer refused the call."""


class Suggested(ActionError):
    """The agent's tier only lets it suggest this call."""


class Expired(ActionError):
    """Nobody approved or claimed the call before its deadline."""


class Cancelled(ActionError):
    """The call was withdrawn."""


class Failed(ActionError):
    """An earlier attempt at this same call failed and had no effect."""


class Unknown(ActionError):
    """An earlier attempt may or may not have had its effect. Do not retry: a person decides."""


class Running(Unknown):
    """Another attempt holds the claim. It is still at work, or died and its lease has not ended."""


class ResultLost(ActionError):
    """An earlier attempt succeeded, but its result is not known, was erased or is not whole."""


class Pending(ActionError):
    """The call waits for a person. This exception is also the handle to carry on with."""

    again: Callable[[float | None], Any] | None = None

    def resume(self, wait: float | None = None) -> Any:
        """Carry on with this same action. Await the answer if the tool is async."""
        if self.again is None:
            raise UsageError("This handle left its process. Run the same request again instead.")
        return self.again(wait)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class Held(Pending):
    """The call is approved, but a hold keeps it from running until someone lifts the hold."""


BY_STATUS: dict[str, type[ActionError]] = {
    "cancelled": Cancelled,
    "denied": Denied,
    "expired": Expired,
    "failed": Failed,
    "pending": Pending,
    "rejected": Rejected,
    "running": Running,
    "suggested": Suggested,
    "unknown": Unknown,
}
