"""How the state machine turns a command down."""

from authz.errors import Refusal


class Conflict(Refusal):
    """The thing is not in a state that allows this."""
