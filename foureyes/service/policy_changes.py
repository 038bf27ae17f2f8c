"""The policy's versions, the differences between them, and proposing the next one."""

import asyncio
from datetime import datetime
from difflib import unified_diff
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from authz.errors import Conflict, Invalid
from authz.policy_reader import policy_warnings, read_policy
from authz.terms import APPLY_POLICY
from authz.tokens import Caller
from authz.yaml_document import BadDocument, Finding
from foureyes.service.actions import MAX_ARGUMENT_BYTES, check_size
from foureyes.service.changes import propose_change
from foureyes.service.inputs import Comment, Input
from foureyes.service.policies import check_change, policy_version
from foureyes.service.rollout.simulation import Candidate, simulate_apart
from foureyes.service.rollout.simulation_report import Simulation
from foureyes.service.service import Service
from foureyes.service.session import Reader
from foureyes.service.views import ActionView, Page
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
    """Newest first, without their texts."""
    reader.scope.require("admin", "audit")
    first = reader.control.policy_version
    if paging.cursor:
        first = min(first, place_of(paging.cursor))
    end = max(first - paging.limit, 0)
    versions = (policy_version(reader, number) for number in range(first, end, -1))
    return {
        "items": [
            {
                "version": each["version"],
                "applied_at": each["applied_at"],
                "applied_by": each["applied_by"],
                "approved_in": each["approved_in"],
            }
            for each in versions
        ],
        "next_cursor": str(end) if end else None,
    }


def diff(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff. Line endings make no difference."""
    lines = unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, lineterm="")
    return "".join(f"{line}\n" for line in lines)


def diff_versions(reader: Reader, old: int | None = None, new: int | None = None) -> str:
    """`new` defaults to the version in force, and `old` to the one before `new`."""
    after = policy_version(reader, new)
    old = old or after["version"] - 1
    before = policy_version(reader, old)["text"] if old else ""
    return diff(before, after["text"], f"version {old}", f"version {after['version']}")


def check_policy(text: str) -> Checked:
    try:
        warnings = policy_warnings(read_policy(text))
    except BadDocument as refused:
        return {"valid": False, "errors": _views(refused.findings), "warnings": []}
    return {"valid": True, "errors": [], "warnings": _views(warnings)}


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
    warnings = policy_warnings(read_policy(text))
    base = policy_version(reader, change.base_version)
    arguments = {"text": text, "base_version": base["version"]}
    # It is checked again under the lock. This spares the wait for a simulation.
    check_change(reader, arguments)
    changes = diff(base["text"], text, f"version {base['version']}", "proposed")
    if not changes:
        raise Conflict("no_change", f"This is version {base['version']} already. Change something.")
    if len(changes) > MAX_SHOWN_DIFF_CHARACTERS:
        changes = changes[:MAX_SHOWN_DIFF_CHARACTERS]
        changes += "\n[The diff is cut off here. Read the whole new text, in the arguments.]\n"
    facts: dict[str, Any] = {"diff": changes, "warnings": _views(warnings[:MAX_SHOWN_ROWS])}
    if change.version:
        facts["rolls_back_to"] = change.version
    return arguments, facts


def _abridged(simulation: Simulation) -> Simulation:
    """Facts have a limit of size. The totals always stay whole."""
    while len(codec.dumps(simulation)) > MAX_ARGUMENT_BYTES // 3:
        simulation["abridged"] = True
        for rows in (simulation["tools"], simulation["changes"], simulation["reasons"]):
            del rows[len(rows) // 2 :]
    return simulation


def _views(findings: list[Finding]) -> list[FindingView]:
    return [{"line": each.line, "message": each.message} for each in findings]
