"""Settings, from `FOUREYES_*` variables. A part with its own subclasses `Environment`."""

from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from authz.errors import Invalid


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]
"""A list written with commas or spaces."""


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOUREYES_", env_ignore_empty=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            prefix = cls.model_config.get("env_prefix", "")
            causes = (
                f"{prefix}{'_'.join(map(str, each['loc'][:1])).upper()}: {each['msg']}."
                for each in error.errors()
            )
            raise Invalid("bad_setting", " ".join([*causes, "Correct or unset it."])) from None


class Settings(Environment):
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("foureyes"))
    database_url: str | None = Field(None, repr=False)
    public_url: str | None = None
    """Where people reach the server, for the links that are sent to them."""
    callback_prefixes: Words = []
