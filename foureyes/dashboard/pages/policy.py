"""The policy's versions, and an editor that checks, simulates and proposes the next one."""

import asyncio
from typing import Any

from starlette.responses import Response

from foureyes.dashboard.pages.action import checked_id
from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect, whole_number
from foureyes.errors import Conflict, Invalid, Refusal, TooLarge, Unavailable
from foureyes.service.inputs import validate
from foureyes.service.policy.reading import MAX_CHARACTERS, policy_warnings
from foureyes.service.policy.simulation import Candidate, simulate_apart
from foureyes.service.policy.versions import policy_version, version_with
from foureyes.service.rollout import policy_changes
from foureyes.service.rollout.policy_changes import PolicyChange, proposed_text
from foureyes.service.rollout.promotion import Promotion, draft_promotion
from foureyes.service.service import Reader
from foureyes.service.terms import Paging

PAGE_VERSIONS = 20

pages = Pages()


@pages.get("/policy")
def versions(visit: Visit) -> Response:
    paging = validate(Paging, {"limit": PAGE_VERSIONS, **visit.given("cursor")})
    with visit.read() as reader:
        listed = policy_changes.list_versions(reader, paging)
        shown = policy_version(reader, _number(visit, "version"))
        against = _number(visit, "against") or shown["version"] - 1
        diff = policy_changes.diff_versions(reader, against, shown["version"]) if against else None
        in_force = shown["version"] == reader.in_force.policy_version
        warnings = policy_warnings(reader.policy) if in_force else []
    return visit.page(
        "policy", versions=listed, shown=shown, against=against, diff=diff, warnings=warnings
    )


@pages.get("/policy/edit")
def editor(visit: Visit) -> Response:
    """Starts from the version in force, an earlier one, a promotion's draft, or a proposal."""
    draft = None
    if action_id := visit.query.get("action"):
        with visit.read() as reader:
            text, base, overtaken = _up_to_date(
                reader, *proposed_text(reader, checked_id(action_id))
            )
        return _editor(visit, text, base, overtaken=overtaken)
    with visit.read() as reader:
        text = policy_version(reader, _number(visit, "version"))["text"]
        if promotion := visit.given("agent", "tool", "tier", "model", "prompt_version"):
            percent = whole_number(visit.query.get("percent", "100"), "percent")
            draft = draft_promotion(reader, validate(Promotion, promotion | {"percent": percent}))
        base = reader.in_force.policy_version
    return _editor(visit, draft["text"] if draft else text, base, draft=draft)


@pages.post("/policy/edit")
async def work_on_draft(visit: Visit) -> Response:
    """Whatever goes wrong, the answer is the editor with the draft still in it."""
    text, base = visit.text("text"), whole_number(visit.text("base_version"), "base_version")
    service, step = visit.service, visit.text("step")
    text, base, overtaken = await service.query(visit.caller, lambda r: _up_to_date(r, text, base))
    found: dict[str, Any] = {"overtaken": overtaken}
    try:
        found["checked"] = await service.query(
            visit.caller, lambda reader: policy_changes.check_policy(text, reader)
        )
        if found["checked"]["valid"] and step == "simulate":
            found["simulation"] = await simulate_apart(service, visit.caller, Candidate(text=text))
        elif found["checked"]["valid"] and step == "propose" and not overtaken:
            reason = visit.text("reason").strip() or None
            change = validate(PolicyChange, {"text": text, "base_version": base, "reason": reason})
            action = await policy_changes.propose_policy(service, visit.caller, change)
            return redirect(f"/actions/{action['id']}#recorded")
    except (Conflict, Invalid, TooLarge, Unavailable) as refusal:
        found["refusal"] = refusal
    return await asyncio.to_thread(_editor, visit, text, base, **found)


def _up_to_date(reader: Reader, text: str, base: int) -> tuple[str, int, dict[str, Any] | None]:
    """The draft carried over to the version in force, that version, and what changed meanwhile."""
    old, new = policy_version(reader, base), policy_version(reader)
    if old == new or len(text) > MAX_CHARACTERS:
        return text, base, None
    text, whole = policy_changes.carry_over(old["text"], text, new["text"])
    changes = policy_changes.diff(old["text"], new["text"], "", "")
    return text, new["version"], {"version": base, "diff": changes, "whole": whole}


def _editor(
    visit: Visit, text: str, base: int, refusal: Refusal | None = None, **found: Any
) -> Response:
    with visit.read() as reader:
        before, same = policy_version(reader, base)["text"], version_with(reader, text)
    return visit.page(
        "policy_editor",
        status_of(refusal) if refusal else 200,
        text=text,
        base=base,
        rolls_back_to=same if same and same < base else None,
        diff="" if isinstance(refusal, TooLarge) else policy_changes.diff(before, text, "", ""),
        refusal=refusal,
        **{"checked": None, "simulation": None, "draft": None, "overtaken": None} | found,
    )


def _number(visit: Visit, name: str) -> int | None:
    return whole_number(visit.query[name], name) if visit.query.get(name) else None
