"""The file of channels: where messages to reviewers go, which ones, and in what words."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from foureyes.errors import Invalid
from foureyes.service.actions.audience import Audience
from foureyes.service.terms import Document, where_of
from foureyes.words.language import LANGUAGES


def _language(tag: str) -> str:
    for known in LANGUAGES:
        if known.partition("-")[0] == tag.lower().replace("_", "-").partition("-")[0]:
            return known
    raise ValueError(f"write {' or '.join(LANGUAGES)}")


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("write a time zone's name, such as Asia/Shanghai") from None


def _like(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


def _texts(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    return [str(each) if type(each) is int else each for each in values]


Texts = Annotated[list[str], BeforeValidator(_texts)]


class Destination(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    url: str | None = Field(None, repr=False)
    slack: (
        Annotated[
            str, _like(r"[CDGUW][A-Z0-9]+", "write a channel's or a member's ID, such as C012AB3CD")
        ]
        | None
    ) = None
    feishu: (
        Annotated[str, _like(r"o[cu]_\w+", "write a chat ID (oc_…) or an open ID (ou_…)")] | None
    ) = None
    tenant: Annotated[str, _like(r"\*|[a-z0-9][a-z0-9_-]*", 'write a tenant\'s name, or "*"')] = (
        "default"
    )
    role: str | None = None
    labels: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    person: Annotated[str, _like(r"user:[^*]+", "write user:NAME")] | None = None
    groups: Texts = []
    language: Annotated[str, AfterValidator(_language)] = "en"
    zone: Annotated[str, AfterValidator(_zone)] = "UTC"
    details: bool = False
    escalation: bool = False
    findings: bool = False
    """It hears of findings, and not of actions that wait."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if sum(map(bool, (self.url, self.slack, self.feishu))) != 1:
            raise ValueError("give one of `slack`, `feishu` and `url`")
        if self.url and self.details:
            raise ValueError("a `url` gets only links. Remove `details`")
        if self.groups and not self.person:
            raise ValueError("`groups` are those of a `person`. Name one, or route by `role`")
        if self.findings and (self.role or self.person or self.details or self.escalation):
            raise ValueError("`findings` are routed by `labels` alone. Remove the other keys")
        for name in ("role", "person"):
            if name in self.model_fields_set and not getattr(self, name):
                raise ValueError(f"`{name}` is empty. Fill it in, or remove it")
        return self

    @property
    def audience(self) -> Audience:
        return Audience(self.role, where_of(self.labels), self.person, tuple(self.groups))

    @property
    def identity(self) -> list[str]:
        """What tells it from another. A channel keeps its place in the log while this stays."""
        labels = [f"{name}={sorted(values)}" for name, values in sorted(self.labels.items())]
        parts = self.url, self.slack, self.feishu, self.role, self.person, *labels
        return [each for each in parts if each]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    channels: list[Destination]


def read_destinations(path: Path) -> list[Destination]:
    try:
        document = Document(path.read_text(encoding="utf-8-sig"))
        found = document.validate(_File).channels
    except OSError as error:
        cause = f"{error.strerror}. Check the path and its permissions."
    except UnicodeError:
        cause = "It is not UTF-8 text. Save it as UTF-8."
    except Invalid as refusal:
        cause = refusal.detail
    else:
        keys = [(each.tenant, each.escalation, each.findings, each.identity) for each in found]
        twice = next((place for place, key in enumerate(keys) if key in keys[:place]), None)
        if twice is None:
            return found
        cause = str(document.finding(("channels", twice), "repeats an earlier channel. Remove it."))
    raise Invalid("bad_setting", f"FOUREYES_CHANNELS names {path}: {cause}")
