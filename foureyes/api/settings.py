"""The settings of a server process."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from foureyes.settings import Environment

LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class ServerSettings(Environment):
    log_level: LogLevel = "info"
    rate_limit: int = Field(25_000, ge=1)
    """Calls a second, for each principal, in each process."""
    metrics_token: str | None = Field(None, min_length=16, repr=False)
