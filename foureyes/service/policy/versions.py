"""Applying a policy, and reading its versions."""

from datetime import datetime
from typing import Any

from typing_extensions import TypedDict

from authz.autonomy import binding_hold
from authz.policy import Policy
from authz.policy_file import AgentRollout
from authz.policy_reader import read_policy, stored_policy
from authz.terms import Cap, Risk, bare_name
from authz.yaml_document import BadDocument
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, NotFound
from projections.control import POLICY_VERSIONS
from projections.events import PolicyApplied


class PolicyView(TypedDict):
    version: int
    text: str
    applied_at: datetime
    applied_by: str
    approved_in: str | None


class ToolView(TypedDict):
    name: str
    description: str | None
    risk: Risk
    tier: Cap
    schema: dict[str, Any] | None


def apply_policy(transaction: Transaction, text: str) -> int:
    """Checks a new text and puts it in force. Gives the version that is then in force."""
    return put_in_force(transaction, read_policy(text))


def put_in_force(transaction: Transaction, policy: Policy, approved_in: str | None = None) -> int:
    """Gives the version that is then in force. The same text again makes no new version."""
    version = transaction.in_force.policy_version
    if policy.text == transaction.policy.text:
        return version
    meters, masks = tuple(policy.meters.values()), policy.masks or None
    has_labels = any(tool.labels for tool in policy.tools.values())
    transaction.record(
        PolicyApplied(version + 1, policy.text, meters, approved_in, masks, has_labels)
    )
    return version + 1


def require_in_force(reader: Reader, base_version: int) -> None:
    """Refuses a change that would silently undo one that its author has not seen."""
    if base_version != (version := reader.in_force.policy_version):
        raise Conflict(
            "policy_changed",
            f"This change was written against version {base_version}, and version {version} is "
            "in force. Make it again from that one.",
        )


def check_change(reader: Reader, arguments: dict[str, Any]) -> None:
    require_in_force(reader, arguments["base_version"])


def apply_change(transaction: Transaction, arguments: dict[str, Any], action_id: str) -> Any:
    """Puts an approved change in force. Its text was checked when it was proposed."""
    return {"version": put_in_force(transaction, stored_policy(arguments["text"]), action_id)}


def candidate_policy(reader: Reader, text: str) -> Policy:
    """As `read_policy`, but an earlier version is never refused, so a rollback always works."""
    try:
        return read_policy(text)
    except BadDocument:
        if version_with(reader, text) is None:
            raise
        return stored_policy(text)


def version_with(reader: Reader, text: str) -> int | None:
    """The newest version that has this text, whatever its line endings."""
    text = text.replace("\r\n", "\n")
    for version in range(reader.in_force.policy_version, 0, -1):
        if policy_version(reader, version)["text"].replace("\r\n", "\n") == text:
            return version
    return None


def policy_version(reader: Reader, version: int | None = None) -> PolicyView:
    """A version of the policy, by default the one in force."""
    reader.scope.require("admin", "audit")
    newest = reader.in_force.policy_version
    seq = reader.workspace.get(POLICY_VERSIONS, str(version or newest)).seq
    if seq is None:
        remedy = f"The newest is {newest}." if newest else "Run `foureyes policy apply FILE`."
        raise NotFound("not_found", f"There is no such version of the policy. {remedy}")
    envelope = reader.log.envelopes([seq])[seq]
    return {
        "version": envelope.data["version"],
        "text": envelope.data["text"],
        "applied_at": envelope.time,
        "applied_by": envelope.actor,
        "approved_in": envelope.data.get("approved_in"),
    }


def callable_tools(reader: Reader, on_behalf_of: str | None) -> list[ToolView]:
    """The tools that the caller may call, each with its tier under holds, outside any canary."""
    policy, principal = reader.policy, reader.caller.principal
    may_call, agent = policy.permissions.may_call_somewhere, bare_name(principal)
    rollout = policy.file.rollout.get(agent, AgentRollout())
    tools: list[ToolView] = []
    for name, tool in policy.file.tools.items():
        if not may_call(principal, name, reader.caller.groups):
            continue
        if on_behalf_of and not may_call(f"user:{on_behalf_of}", name):
            continue
        tier, percent = rollout.share(name)
        tier = tier if percent == 100 else rollout.tier
        hold = binding_hold(reader.in_force.holds, agent, name, tier)
        tools.append(
            {
                "name": name,
                "description": tool.description,
                "risk": tool.risk,
                "tier": hold.cap if hold else tier,
                "schema": tool.arguments_schema,
            }
        )
    return tools
