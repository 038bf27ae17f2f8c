"""The shape of a policy file, and what each value in it must be."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from authz import labels
from authz.cel_runtime import zone_named
from authz.definitions import check_name, check_unreserved, literal
from authz.errors import suggestion
from authz.expressions import Expression, expression
from authz.masks import mask_path
from authz.schemas import compile_schema
from authz.terms import BUILT_IN_PREFIX, NAME_RULE, Grant, Per, Risk, Tier, bare_name, is_name

MAX_DEMOTION_OUTCOMES = 500
MAX_GRANT_LIFETIME = timedelta(hours=1)

_DURATION = re.compile(r"([0-9]{1,9}) ?(ms|s|m|h|d|w)")
_PERCENT = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,2})?) ?[%％]")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_EACH_ITEM = re.compile(r"\[\*?\]|\.\*(?=\.|$)")
_PATH = re.compile(r"[^.,*\[\]\s]+(\.[^.,*\[\]\s]+)*")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: object) -> timedelta:
    match = _DURATION.fullmatch(str(text))
    seconds = int(match[1]) * _UNIT_SECONDS[match[2]] if match else 0
    if not 0 < seconds <= 3650 * 86400:
        raise ValueError(f"{text!r} is no duration. Write one like 30s, 5m, 24h or 7d, to 3650d.")
    return timedelta(seconds=seconds)


def _schema(schema: dict[str, Any]) -> dict[str, Any]:
    compile_schema(schema)
    return schema


def _mask_path(text: str) -> str:
    mask_path(text)
    return text


def _name(name: str) -> str:
    if not is_name(name):
        raise ValueError(f"a name has {NAME_RULE}.")
    return name


def _tool_name(name: str) -> str:
    if name.startswith(BUILT_IN_PREFIX):
        raise ValueError(f"names that start with {BUILT_IN_PREFIX!r} are reserved. Rename it.")
    return _name(name)


def _agent_name(name: str) -> str:
    if name.startswith("agent:"):
        raise ValueError(f"write the bare name here: {bare_name(name)}.")
    return _name(name)


def _member(member: str) -> str:
    if not member.startswith(("agent:", "user:", "group:")):
        raise ValueError("write agent:NAME, user:NAME or group:NAME.")
    if member not in ("agent:*", "user:*"):
        _name(bare_name(member))
    return member


def _label_name(name: str) -> str:
    if not labels.is_label_name(name):
        most = labels.MAX_NAME_CHARACTERS
        raise ValueError(f"a label's name has 1 to {most} letters, digits, `_` or `-`.")
    return name


def _few_labels(sources: dict[str, str]) -> dict[str, str]:
    if len(sources) > labels.MAX_LABELS:
        raise ValueError(f"a tool has at most {labels.MAX_LABELS} labels. Remove some.")
    return sources


def _label_values(given: object) -> list[str]:
    """One value may stand for a list, and a whole number or a Boolean for its text."""
    texts = []
    for value in given if isinstance(given, list) else [given]:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if not isinstance(value, str | int) or not labels.is_label_value(text):
            most = labels.MAX_VALUE_CHARACTERS
            raise ValueError(f"list the values, such as [east]. Each has 1 to {most} characters.")
        if "*" in text:
            raise ValueError("`*` is no wildcard here. List each value, or remove the label.")
        texts.append(text)
    if not texts:
        raise ValueError("an empty list reaches nothing. List the values, such as [east].")
    return texts


def _bounds(where: object) -> object:
    if where in (None, {}):
        raise ValueError("this bounds nothing. Write one like {region: [east]}, or remove it.")
    return where


def _declared_in(section: str) -> AfterValidator:
    def check(name: str, info: ValidationInfo) -> str:
        names = info.context[section] if info.context else [name]
        if name not in names:
            raise ValueError(f"{name!r} is not under `{section}`.{suggestion(name, names)}")
        return name

    return AfterValidator(check)


def _compiled(
    source: str, info: ValidationInfo, with_result: bool = False, *, in_where: bool = False
) -> Expression:
    """The expression, with the policy's constants and named expressions written out in it."""
    definitions = (info.context or {}).get("definitions")
    written_out = definitions.written_out(source) if definitions else source
    try:
        return expression(written_out, with_result, in_where=in_where)
    except ValueError as error:
        unknown = _UNDECLARED.search(str(error))
        if unknown and definitions and (hint := suggestion(unknown[1], definitions.names)):
            raise ValueError(f"{error}.{hint}") from None
        raise


def _compiles(*, with_result: bool = False) -> AfterValidator:
    return AfterValidator(lambda source, info: _compiled(source, info, with_result).source)


def _condition(
    source: object, info: ValidationInfo, with_result: bool = False, *, in_where: bool = False
) -> object:
    if isinstance(source, bool):
        return str(source).lower()
    if not isinstance(source, str):
        return source
    compiled = _compiled(source, info, with_result, in_where=in_where)
    if not compiled.program.may_be_condition:
        raise ValueError("this is never true or false. Write a comparison.")
    return compiled.source


def _where(source: object, info: ValidationInfo) -> object:
    return _condition(source, info, in_where=True)


def _expectation(source: object, info: ValidationInfo) -> object:
    return _condition(source, info, with_result=True)


def _named_expression(source: object, info: ValidationInfo) -> str:
    text = source if isinstance(source, str) else literal(source)
    return _compiled(text, info, in_where=True).source


def _constant(value: Any) -> Any:
    expression(literal(value))
    return value


def _zone(name: str) -> str:
    if zone_named(name) is None:
        raise ValueError(f"{name!r} is no time zone. Write one like Asia/Shanghai or '+08:00'.")
    return name


def _argument_path(path: str) -> str:
    """A path leads through lists by itself, so `args.flights[*].date` is `flights.date`."""
    path = _EACH_ITEM.sub("", path.strip()).removeprefix("args.")
    if not _PATH.fullmatch(path):
        raise ValueError("write an argument's name, or a path such as flights.flight_number.")
    return path


def _whole_argument(name: str) -> str:
    name = name.strip().removeprefix("args.")
    if not name or re.search(r"[.,*\[\]]", name):
        raise ValueError("write an argument's name, such as amount. It is bound whole.")
    return name


def _grant_lifetime(lifetime: timedelta) -> timedelta:
    if not timedelta(seconds=1) <= lifetime <= MAX_GRANT_LIFETIME:
        raise ValueError("a grant lasts from 1s to 1h.")
    return lifetime


def _number(value: object) -> Decimal:
    if not isinstance(value, int | Decimal) or isinstance(value, bool):
        raise ValueError(f"{value!r} is no number. Write digits alone, such as 1000 or 0.25.")
    return Decimal(value)


def _breaker(value: object) -> int | None:
    if value == "none":
        return None
    if type(value) is not int or value < 1:
        raise ValueError("write a number of failures from 1 up, or `none`.")
    return value


def _require_review_for_voters(then: str, keys: set[str]) -> None:
    if then == "deny" and keys & {"approvers", "quorum"}:
        raise ValueError("nobody votes on a denial. Remove `approvers` and `quorum`.")


def _percent(value: object) -> Decimal:
    if not (found := _PERCENT.fullmatch(str(value))) or Decimal(found[1]) > 100:
        raise ValueError("write a share from 0.01% to 100%, with its sign, such as 2%.")
    return Decimal(found[1])


def _one_or_more(value: object) -> object:
    return [] if value is None else value if isinstance(value, list) else [value]


def _versions(given: object) -> object:
    """YAML reads a bare 3 or 1.10 as a number, and a proposal sends text."""
    if given in (None, []):
        raise ValueError("an empty list allows nothing. List the names, or remove the key.")
    names = given if isinstance(given, list) else [given]
    return [str(each) if type(each) in (int, Decimal) else each for each in names]


def empty_as(factory: type) -> BeforeValidator:
    return BeforeValidator(lambda value: factory() if value is None else value)


Name = Annotated[str, AfterValidator(_name)]
RoleName = Annotated[str, _declared_in("roles")]
ToolName = Annotated[str, _declared_in("tools")]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Number = Annotated[Decimal, BeforeValidator(_number)]
Quorum = Annotated[int, Field(ge=1, le=100)]
Source = Annotated[str, _compiles()]
LabelName = Annotated[str, AfterValidator(_label_name)]
LabelValues = Annotated[list[str], BeforeValidator(_label_values)]
Texts = Annotated[list[Annotated[str, Field(min_length=1)]], empty_as(list)]
MaskPaths = Annotated[list[Annotated[str, AfterValidator(_mask_path)]], empty_as(list)]

ToolPatterns = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
DefinedName = Annotated[str, AfterValidator(check_unreserved)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Check(Section):
    """What rules and limits share: a name, and what happens on a match."""

    name: Name
    then: Literal["deny", "review"]
    approvers: RoleName | None = None
    quorum: Quorum = 1
    message: str | None = None

    @model_validator(mode="after")
    def _only_reviews_have_voters(self) -> Self:
        _require_review_for_voters(self.then, self.model_fields_set)
        return self


class Rule(Check):
    when: Annotated[str, BeforeValidator(_condition)]


class Limit(Check):
    tools: Annotated[list[ToolName], Field(min_length=1)]
    sum: Source | None = None
    per: Per
    window: Duration | None = None
    max: Annotated[Number, Field(ge=0)]


class Fact(Section):
    """A fact that the server takes from the results of earlier calls."""

    sources: ToolPatterns = Field(alias="from")
    where: Annotated[str, BeforeValidator(_where)] | None = None
    within: Duration | None = None
    all: bool = False
    optional: bool = False


class Grounded(Section):
    """Arguments whose values must come from the user or from a result."""

    path: Annotated[str, AfterValidator(_argument_path)]
    sources: ToolPatterns | None = Field(None, alias="from")
    then: Literal["deny", "review"] = "deny"
    approvers: RoleName | None = None
    quorum: Quorum = 1
    message: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_path_alone(cls, entry: Any) -> Any:
        return {"path": entry} if isinstance(entry, str) else entry

    @model_validator(mode="after")
    def _only_reviews_have_voters(self) -> Self:
        _require_review_for_voters(self.then, self.model_fields_set)
        return self


class SignedGrant(Section):
    """What the winning claim is given to show to the system that does the work."""

    audience: Annotated[str, Field(min_length=1, max_length=256)]
    binds: Annotated[list[Annotated[str, AfterValidator(_whole_argument)]], Field(min_length=1)]
    expires_after: Annotated[Duration, AfterValidator(_grant_lifetime)] = timedelta(minutes=5)


class Tool(Section):
    risk: Risk
    description: str | None = None
    arguments_schema: Annotated[dict[str, Any], AfterValidator(_schema)] | None = Field(
        None, alias="schema"
    )
    business_id: Source | None = None
    related_ids: Annotated[list[Annotated[str, _compiles(with_result=True)]], empty_as(list)] = []
    labels: Annotated[dict[LabelName, Source], empty_as(dict), AfterValidator(_few_labels)] = {}
    editable: Texts = []
    grant: Annotated[SignedGrant | None, empty_as(dict)] = None
    mask: MaskPaths = []
    unmasked: MaskPaths = []
    quorum: Quorum = 1
    self_approval: bool = False
    expires_after: Duration = timedelta(hours=24)
    lease: Duration = timedelta(minutes=5)
    duplicates: Literal["business_id", "arguments", "none"] = "business_id"
    breaker: Annotated[int | None, BeforeValidator(_breaker)] = 3
    facts: Annotated[dict[Annotated[str, AfterValidator(check_name)], Fact], empty_as(dict)] = {}
    grounded: Annotated[list[Grounded], empty_as(list)] = []
    rules: Annotated[list[Rule], empty_as(list)] = []
    expect: Annotated[
        list[Annotated[str, BeforeValidator(_expectation)]], BeforeValidator(_one_or_more)
    ] = []


class Role(Section):
    call: Texts = []
    deny: Annotated[list[str], empty_as(list)] = []
    approve: Texts = []
    grants: Annotated[list[Grant], empty_as(list)] = []
    inherits: Annotated[list[RoleName], empty_as(list)] = []
    where: Annotated[dict[LabelName, LabelValues], BeforeValidator(_bounds)] = {}


class Demotion(Section):
    failure_rate: Annotated[Number, Field(ge=0, lt=1)]
    last: Annotated[int, Field(ge=1, le=MAX_DEMOTION_OUTCOMES)]


class TestedWith(Section):
    """The models and prompts that earned a tier. A list that is left out allows any."""

    models: Annotated[list[str], BeforeValidator(_versions)] = []
    prompt_versions: Annotated[list[str], BeforeValidator(_versions)] = []

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.models or self.prompt_versions):
            raise ValueError("this names nothing. Give `models` or `prompt_versions`, or both.")
        return self

    def covers(self, model: str | None, prompt_version: str | None) -> bool:
        return (not self.models or model in self.models) and (
            not self.prompt_versions or prompt_version in self.prompt_versions
        )


class RolloutEntry(Section):
    """What an agent's entry and a tool's have in common."""

    demote: Demotion | None = None
    tested_with: TestedWith | None = None
    spot_check: Annotated[Decimal, BeforeValidator(_percent)] | None = None


class ToolRollout(RolloutEntry):
    tier: Tier
    percent: Annotated[Number, Field(ge=0, le=100)] = Decimal(100)


class AgentRollout(RolloutEntry):
    tier: Tier = "read_only"
    tools: Annotated[dict[ToolName, ToolRollout], empty_as(dict)] = {}

    def is_tested(self, tool: str, model: str | None, prompt_version: str | None) -> bool:
        """The tool's `tested_with` takes the place of the agent's."""
        entry = self.tools.get(tool)
        tested = (entry.tested_with if entry else None) or self.tested_with
        return tested is None or tested.covers(model, prompt_version)

    def spot_check_percent(self, tool: str) -> Decimal | None:
        entry = self.tools.get(tool)
        return self.spot_check if entry is None or entry.spot_check is None else entry.spot_check

    def share(self, tool: str) -> tuple[Tier, Decimal]:
        """The tier that is meant for a tool, and the percent of its calls that get it."""
        entry = self.tools.get(tool)
        return (entry.tier, entry.percent) if entry and entry.percent else (self.tier, Decimal(100))


class PolicyFile(Section):
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    constants: Annotated[
        dict[DefinedName, Annotated[Any, AfterValidator(_constant)]], empty_as(dict)
    ] = {}
    expressions: Annotated[
        dict[DefinedName, Annotated[str, BeforeValidator(_named_expression)]], empty_as(dict)
    ] = {}
    tools: Annotated[dict[Annotated[str, AfterValidator(_tool_name)], Tool], empty_as(dict)] = {}
    limits: Annotated[list[Limit], empty_as(list)] = []
    roles: Annotated[dict[Name, Annotated[Role, empty_as(dict)]], empty_as(dict)] = {}
    members: Annotated[
        dict[Annotated[str, AfterValidator(_member)], Annotated[list[RoleName], empty_as(list)]],
        empty_as(dict),
    ] = {}
    rollout: Annotated[
        dict[Annotated[str, AfterValidator(_agent_name)], Annotated[AgentRollout, empty_as(dict)]],
        empty_as(dict),
    ] = {}
