"""The policy's versions, the differences between them, and proposing the next one."""

import asyncio
from datetime import datetime
from difflib import SequenceMatcher, unified_diff
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from authz.policy import Policy
from authz.policy_file import AgentRollout
from authz.policy_reader import policy_warnings, read_policy
from authz.terms import APPLY_POLICY, TIERS, Tier
from authz.tokens import Caller
from authz.yaml_document import BadDocument, Document, Finding
from foureyes.engine.reader import Reader
from foureyes.errors import Conflict, Invalid, NotFound
from foureyes.service.actions.lifecycle import MAX_ARGUMENT_BYTES, check_size
from foureyes.service.inputs import Comment, Input
from foureyes.service.oversight.changes import propose_change
from foureyes.service.policy.simulation import Candidate, simulate_apart
from foureyes.service.policy.simulation_report import Simulation
from foureyes.service.policy.versions import (
    candidate_policy,
    policy_version,
    require_in_force,
    version_with,
)
from foureyes.service.service import Service
from foureyes.service.views import ActionView, Page, action_view
from ledger import codec
from projections.filters import Paging, place_of

MAX_SHOWN_DIFF_CHARACTERS = 100_000
MAX_SHOWN_ROWS = 100

Version = Annotated[int, Field(ge=1, le=2**31)]


class VersionView(TypedDict):
    """`approved_in` is the action in which two admins agreed, or null for the command line."""

    version: int
    applied_at: datetime
    applied_by: str
    approved_in: str | None
    proposed_by: str
    approved_by: list[str]
    reason: str | None
    rolls_back_to: int | None
    """The newest earlier version with the same text."""


class FindingView(TypedDict):
    line: int
    message: str


class Checked(TypedDict):
    valid: bool
    errors: list[FindingView]
    warnings: list[FindingView]


class PolicyChange(Input):
    text: str | None = Field(None, description="The whole new policy.")
    version: Version | None = Field(None, description="To roll back: an earlier version.")
    base_version: Version | None = Field(
        None, description="The version that you edited. The one in force if absent."
    )
    reason: Comment | None = None


def list_versions(reader: Reader, paging: Paging) -> Page[VersionView]:
    """A page of the policy's versions, newest first, without their texts."""
    reader.scope.require("admin", "audit")
    first = reader.in_force.policy_version
    if paging.cursor:
        first = min(first, place_of(paging.cursor))
    end = max(first - paging.limit, 0)
    texts = [policy_version(reader, number + 1)["text"].splitlines() for number in range(first)]
    return {
        "items": [_version_view(reader, number, texts) for number in range(first, end, -1)],
        "next_cursor": str(end) if end else None,
    }


def _version_view(reader: Reader, number: int, texts: list[list[str]]) -> VersionView:
    version = policy_version(reader, number)
    action_id, action = version["approved_in"], None
    if action_id:
        action = action_view(reader, reader.visible_action(action_id))
    same = (each for each in range(number - 2, 0, -1) if texts[each - 1] == texts[number - 1])
    return {
        "version": number,
        "applied_at": version["applied_at"],
        "applied_by": version["applied_by"],
        "approved_in": action_id,
        "proposed_by": action["proposed_by"] if action else version["applied_by"],
        "approved_by": [vote["voter"] for vote in action["votes"]] if action else [],
        "reason": action["reason"] if action else None,
        "rolls_back_to": next(same, None),
    }


def proposed_text(reader: Reader, action_id: str) -> tuple[str, int]:
    """The policy that an action proposed, and the version that it was written against."""
    action = action_view(reader, reader.visible_action(action_id))
    arguments = action["arguments"]
    if (
        action["tool"] != APPLY_POLICY
        or action["proposed_by"].startswith("agent:")
        or not arguments
    ):
        raise NotFound("not_found", "That action proposes no policy. Check the id.")
    return arguments["text"], arguments["base_version"]


def diff(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff. Line endings make no difference."""
    lines = unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def carry_over(base: str, draft: str, newer: str) -> tuple[str, bool]:
    """The draft with the changes from `base` to `newer` made in it too, and whether all could be.

    Where both changed the same lines, the draft's stay.
    """
    lines = base.splitlines()

    def edits(text: str) -> list[tuple[int, int, list[str]]]:
        new = text.splitlines()
        steps = SequenceMatcher(None, lines, new).get_opcodes()
        return [(start, end, new[i:j]) for kind, start, end, i, j in steps if kind != "equal"]

    ours = edits(draft)
    theirs = [each for each in edits(newer) if each not in ours]
    apart = [
        (start, end, new)
        for start, end, new in theirs
        if not any(start == first or (start < last and first < end) for first, last, _ in ours)
    ]
    for start, end, new in sorted(ours + apart, reverse=True):
        lines[start:end] = new
    return "".join(f"{line}\n" for line in lines), apart == theirs


def diff_versions(reader: Reader, old: int | None = None, new: int | None = None) -> str:
    """The diff of two versions: by default, of the one in force and the one before it."""
    after = policy_version(reader, new)
    old = old or after["version"] - 1
    before = policy_version(reader, old)["text"] if old else ""
    return diff(before, after["text"], f"version {old}", f"version {after['version']}")


def check_policy(text: str, reader: Reader | None = None) -> Checked:
    """A text's mistakes and warnings. With a `reader`, as a change to that tenant's policy."""
    try:
        if reader is None:
            warnings = policy_warnings(read_policy(text))
        else:
            warnings = change_warnings(reader.policy, candidate_policy(reader, text))
    except BadDocument as refused:
        return {"valid": False, "errors": _views(refused.findings), "warnings": []}
    return {"valid": True, "errors": [], "warnings": _views(warnings)}


def change_warnings(old: Policy, new: Policy) -> list[Finding]:
    """The new policy's own warnings, after one for each canary that lowers the other calls."""
    document, lowered = Document(new.text), []
    for agent, rollout in new.file.rollout.items():
        for tool, entry in rollout.tools.items():
            if tier := tier_outside_canary(old, new, agent, tool):
                message = f"the other {100 - entry.percent:f}% of its calls fall to {tier}."
                lowered.append(document.finding(("rollout", agent, "tools", tool), message))
    return lowered + policy_warnings(new)


def tier_outside_canary(old: Policy, new: Policy, agent: str, tool: str) -> Tier | None:
    """The tier of the calls outside a tool's canary, if some of them had a higher one."""
    before, after = old.file.rollout.get(agent, AgentRollout()), new.file.rollout[agent]
    tier, percent = before.share(tool)
    narrows = after.tools[tool].percent < percent
    return after.tier if narrows and TIERS.index(after.tier) < TIERS.index(tier) else None


async def propose_policy(service: Service, caller: Caller, change: PolicyChange) -> ActionView:
    """A pending action whose facts are `diff`, `warnings` and `simulation`, for a second admin."""
    arguments, facts = await service.query(caller, lambda reader: _prepare(reader, change))
    simulation = await simulate_apart(service, caller, Candidate(text=arguments["text"]))
    facts["simulation"] = await asyncio.to_thread(_abridged, simulation)
    return await service.submit(
        caller, lambda t: propose_change(t, APPLY_POLICY, arguments, change.reason, facts)
    )


def _prepare(reader: Reader, change: PolicyChange) -> tuple[dict[str, Any], dict[str, Any]]:
    reader.scope.require("admin")
    if (change.text is None) == (change.version is None):
        raise Invalid("invalid_input", "Send either the new `text` or an earlier `version`.")
    text = policy_version(reader, change.version)["text"] if change.text is None else change.text
    check_size("text", text)
    warnings = change_warnings(reader.policy, candidate_policy(reader, text))
    base = policy_version(reader, change.base_version)
    arguments = {"text": text, "base_version": base["version"]}
    # It is checked again under the lock. This spares the wait for a simulation.
    require_in_force(reader, base["version"])
    changes = diff(base["text"], text, f"version {base['version']}", "proposed")
    if not changes:
        raise Conflict("no_change", f"This is version {base['version']} already. Change something.")
    if len(changes) > MAX_SHOWN_DIFF_CHARACTERS:
        changes = changes[:MAX_SHOWN_DIFF_CHARACTERS]
        changes += "\n[The diff is cut off here. Read the whole new text, in the arguments.]\n"
    if rest := warnings[MAX_SHOWN_ROWS:]:
        more = f"{len(rest):,} more warnings are not shown. `foureyes policy check` lists them."
        warnings[MAX_SHOWN_ROWS:] = [Finding(rest[0].line, more)]
    facts: dict[str, Any] = {"diff": changes, "warnings": _views(warnings)}
    if earlier := change.version or version_with(reader, text):
        facts["rolls_back_to"] = earlier
    return arguments, facts


def _abridged(simulation: Simulation) -> Simulation:
    """Shortens its lists until it fits in an action's facts. The totals stay whole."""
    while len(codec.dumps(simulation)) > MAX_ARGUMENT_BYTES // 3:
        simulation["abridged"], simulation["examples"] = True, {}
        for rows in (simulation["tools"], simulation["changes"], simulation["reasons"]):
            del rows[len(rows) // 2 :]
    return simulation


def _views(findings: list[Finding]) -> list[FindingView]:
    return [{"line": each.line, "message": each.message} for each in findings]
