"""A first policy, from an agent's tool definitions and conversations. It trusts neither."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from authz.policy_reader import read_policy
from authz.review.schemas import schema_mistakes
from authz.schemas import compile_schema
from authz.terms import BUILT_IN_PREFIX, NAME_RULE, is_name
from authz.tokens import check_principal
from authz.yaml_document import BadDocument, Path
from foureyes.errors import Invalid
from foureyes.service.policy.personal_fields import personal_paths
from foureyes.service.policy.proposals.propose import ToolProposals, propose
from foureyes.service.policy.proposals.transcripts import Transcript
from foureyes.service.policy.yaml_edit import flow
from foureyes.visible_text import visible

DEFAULT_AGENT = "my-agent"
WIDTH = 100
MAX_NAMED_TOOLS = 20

_ID_FIELD = re.compile(r"(\w+_)?id|\w*[a-z](Id|ID)", re.ASCII)
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")

_HEAD = """\
# Which tools an agent may call, and when a person decides first.
# After each edit: `foureyes policy check FILE`, then `foureyes policy simulate FILE`.

# A tool that is not listed is denied. Each starts as `high`: lower those that you know.
#   read    changes nothing, and runs at every tier. A hand-over to a person belongs here too.
#   low     easy to undo. Runs without a person from the tier low_risk.
#   medium  costly to undo. Runs without a person at the tier medium_risk.
#   high    always needs a person.
"""

_PROPOSALS = """\
#
# What follows a `#?` is proposed from {calls:,} calls in {conversations:,} conversations.
# It does nothing until you accept it: write the risk in place of `high`, or
# delete the `#? ` that starts a line.
# A recording shows what the agent did, not what it should do. A call that lacks a fact is denied,
# and so is one with an invented value. The counts say how often that would not have happened.
"""

_TAIL = """\
# Totals across calls. Omit `sum` to count them.
limits:
  # - {{name: daily-cap, tools: [{tool}], per: user, window: 24h, max: 5, then: review}}

roles:
  caller: {{call: ["*"]}}
  reviewer: {{approve: ["*"], grants: [halt]}}
  admin: {{grants: [admin, audit, halt]}}
  # privacy: {{grants: [reveal]}}  # may see masked values, on the record

members:
  {member}: [caller]
  "user:*": [caller]  # whoever the agent acts for
  # Name your people. A change made over HTTP needs two admins.
  # "user:mei": [reviewer, admin]
  # "user:omar": [reviewer, admin]

# The tiers, in order: read_only (other calls are only suggested), supervised (they are reviewed),
# low_risk, medium_risk. `foureyes policy evidence` says when an agent has earned the next.
rollout:
  {agent}:
    tier: read_only
"""


class Starter(TypedDict):
    text: str
    tools: int
    warnings: list[str]


class _Definition(NamedTuple):
    name: str
    description: str
    schema: Any
    result_schema: Any = None


def starter_policy(
    definitions: Any, agent: str = DEFAULT_AGENT, history: Iterable[Transcript] | None = None
) -> Starter:
    """`definitions` are OpenAI's or Anthropic's `tools`, or the answer to MCP's `tools/list`.

    With `history` they may be None, and the tools are then those that it calls.
    """
    agent = agent.removeprefix("agent:")
    member = check_principal(f"agent:{agent}")
    tools: dict[str, _Definition] = {}
    listed = [] if definitions is None and history is not None else _listed(definitions)
    for number, item in enumerate(listed, 1):
        tool = _definition(number, item)
        if tools.setdefault(tool.name, tool) is not tool:
            raise Invalid("bad_file", f"The tool {tool.name!r} is defined twice. Keep one.")
    warnings: list[str] = []
    head, proposed = _HEAD, {}
    if history is not None:
        proposals = propose(history, tools or None)
        head, proposed = head + _PROPOSALS.format(**proposals._asdict()), proposals.tools
        why = "is not among the definitions" if tools else "never worked, or has no valid name"
        warnings += [
            f"{name} was called but {why}, so it is left out."
            for name in proposals.left_out[:MAX_NAMED_TOOLS]
        ]
        tools = tools or {name: _Definition(name, "", None) for name in proposed}
    if not tools:
        raise Invalid("bad_file", "Every call in these conversations failed. Give --tools too.")
    entries = [
        "\n".join(_entry(tool, proposed.get(name), warnings)) + "\n\n"
        for name, tool in tools.items()
    ]
    tail = _TAIL.format(tool=flow(next(iter(tools))), member=flow(member), agent=flow(agent))
    text = "".join([head, "tools:\n", *entries, tail])
    try:
        read_policy(text)
    except BadDocument as refused:
        detail = f"These tools give no valid policy: {refused.findings[0].message}"
        raise Invalid("bad_file", detail) from None
    return {"text": text, "tools": len(tools), "warnings": warnings}


def _listed(definitions: Any) -> list[Any]:
    for wrapper in ("result", "tools", "functions"):
        if isinstance(definitions, dict):
            definitions = definitions.get(wrapper, definitions)
    if isinstance(definitions, dict) and definitions.keys() & {"name", "function"}:
        return [definitions]
    if not isinstance(definitions, list) or not definitions:
        raise Invalid(
            "bad_file",
            "No tools were found. Give a JSON list of OpenAI function definitions, "
            "or the answer to MCP's tools/list.",
        )
    return definitions


def _definition(number: int, item: Any) -> _Definition:
    fields = item.get("function", item) if isinstance(item, dict) else None
    name = fields.get("name") if isinstance(fields, dict) else None
    if fields is None or not isinstance(name, str):
        raise Invalid("bad_file", f"Tool {number} has no `name`. Name it, or remove it.")
    if not is_name(name) or name.startswith(BUILT_IN_PREFIX):
        raise Invalid(
            "bad_file",
            f"Tool {number} needs another name: {NAME_RULE}, "
            f"and not starting with {BUILT_IN_PREFIX!r}.",
        )
    schema = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key)), None)
    return _Definition(
        name, str(fields.get("description") or ""), schema, fields.get("outputSchema")
    )


def _entry(tool: _Definition, proposed: ToolProposals | None, warnings: list[str]) -> Iterator[str]:
    # An MCP server's `readOnlyHint` is not read: it is the word of the party being checked.
    yield f"  {flow(tool.name)}:"
    words = " ".join(tool.description[:1000].split())
    for line in textwrap.wrap(words, WIDTH - 6, max_lines=2, placeholder=" ..."):
        yield f"    # {visible(line)}"
    yield from _proposed_lines(proposed) if proposed else ["    risk: high"]
    masks = [*_masks("args", tool.schema), *_masks("result", tool.result_schema)]
    masks = list(dict.fromkeys([*masks, *(proposed.masks if proposed else ())]))
    if masks:
        yield "    # People see these as 138****5678. Remove any that a reviewer must read whole."
        yield f"    mask: {flow(masks)}"
    if tool.schema is None:
        return
    try:
        if not isinstance(tool.schema, dict):
            raise ValueError("not a JSON object")
        schema, left_out = _enforceable(tool.schema)
    except ValueError as error:
        warnings.append(f"{tool.name} has no schema in the policy, as its own is {error}.")
        yield "    # Its own schema is not valid, so nothing checks its arguments yet."
        return
    warnings += [f"{tool.name}: {part}, so it was left out of the schema." for part in left_out]
    unmasked = (name for name in schema.get("properties", ()) if f"args.{name}" not in masks)
    if not proposed and (field := next(filter(_ID_FIELD.fullmatch, unmasked), None)):
        yield f"    # business_id: args.{field}"
    yield from _block("schema", _without_prose(schema), 4)


def _masks(root: str, schema: Any) -> list[str]:
    try:
        return personal_paths(root, _enforceable(schema)[0]) if isinstance(schema, dict) else []
    except ValueError:
        return []


def _proposed_lines(proposed: ToolProposals) -> Iterator[str]:
    """Each proposal is one line, which is valid whichever of the others are accepted."""
    risk = proposed.risk
    yield from (f"    # {line}" for line in textwrap.wrap(risk.evidence, WIDTH - 6))
    yield "    risk: high" + (f"  #? {risk.value}" if risk.value != "high" else "")
    if business_id := proposed.business_id:
        yield f"    #? business_id: {flow(business_id.value)}  # {business_id.evidence}"
    if proposed.facts:
        yield "    facts:"
    for name, fact in proposed.facts.items():
        yield f"      # {fact.evidence}"
        yield f"      #? {flow(name)}: {flow(fact.value)}"
    if proposed.grounded:
        yield "    grounded:"
    for entry in proposed.grounded:
        yield f"      #? - {flow(entry.value)}  # {entry.evidence}"


def _enforceable(given: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The schema without the parts that would check nothing, and a clause about each."""
    schema, left_out = deepcopy(given), []
    # Backwards, so that removing an item of a list moves none that is still to go.
    while paths := [each.path for each in schema_mistakes(schema)]:
        for path in reversed(paths):
            _remove(schema, path)
        left_out += [f"{'.'.join(map(str, path))} cannot be checked as written" for path in paths]
    compile_schema(schema)
    return schema, left_out


def _remove(schema: Any, path: Path) -> None:
    for key in path[:-1]:
        schema = schema[key]
    del schema[path[-1]]


def _without_prose(schema: Any) -> Any:
    """The schema without titles and descriptions, so that what it enforces is easy to read."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in ("description", "title")}
    for key in kept.keys() & {"properties", "$defs"}:
        kept[key] = {name: _without_prose(each) for name, each in kept[key].items()}
    if "items" in kept:
        kept["items"] = _without_prose(kept["items"])
    return kept


def _block(key: str, value: Any, indent: int) -> Iterator[str]:
    line = f"{' ' * indent}{flow(key)}: {flow(value)}"
    if len(line) <= WIDTH or not isinstance(value, dict) or not value:
        yield line
        return
    yield f"{' ' * indent}{flow(key)}:"
    for name, item in value.items():
        yield from _block(name, item, indent + 2)
