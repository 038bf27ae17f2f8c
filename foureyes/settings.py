"""Settings, from `FOUREYES_*` variables. A part with its own subclasses `Environment`."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from foureyes.errors import Invalid

_PREFIX = "FOUREYES_"


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]
"""A list written with commas or spaces."""


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            prefix = cls.model_config.get("env_prefix", "")
            causes = (
                f"{prefix}{'_'.join(map(str, each['loc'][:1])).upper()}: "
                f"{each['msg'].removeprefix('Value error, ').removesuffix('.')}."
                for each in error.errors()
            )
            raise Invalid("bad_setting", " ".join([*causes, "Correct or unset it."])) from None


class Settings(Environment):
    home: Annotated[Path, AfterValidator(Path.expanduser)] = Field(
        default_factory=lambda: platformdirs.user_data_path("foureyes")
    )
    database_url: str | None = Field(None, repr=False)
    public_url: str | None = None
    """Where people reach the server, for the links that are sent to them."""
    callback_prefixes: Words = []


def misspelt_settings() -> Iterator[str]:
    """A sentence for each variable that is close to a setting of a part imported so far."""
    parts = [Environment]
    for part in parts:
        parts += part.__subclasses__()
    known = {
        f"{part.model_config.get('env_prefix')}{name}".upper().removeprefix(_PREFIX)
        for part in parts
        for name in part.model_fields
    }
    for variable in sorted(os.environ):
        name = variable.upper().removeprefix(_PREFIX)
        if variable.upper().startswith(_PREFIX) and name not in known:
            for close in difflib.get_close_matches(name, known, 1, cutoff=0.8):
                yield f"{variable} is no setting, and is ignored. Did you mean {_PREFIX}{close}?"
