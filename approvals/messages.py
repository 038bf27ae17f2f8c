"""The sentence for the model: what happened, and whether to wait, correct the call or stop."""

from collections.abc import Sequence

from approvals.action import Action, Status
from authz.reasons import Reason

_FIXED: dict[Status, str] = {
    "suggested": (
        "The call was recorded as a suggestion, and will not run. Do not retry it. "
        "Tell the user that a person has to do this."
    ),
    "approved": "The call is approved and has not run yet. Do not propose it again.",
    "expired": "The call expired, and did not run. Tell the user. Retry only if they ask.",
    "running": "The call is running. Wait for its result, and do not propose it again.",
    "succeeded": "The call succeeded. Do not repeat it.",
    "failed": "The call failed and had no effect. Correct it, or tell the user.",
    "unknown": (
        "The call may or may not have taken effect, and a person will check. Do not retry it. "
        "Tell the user that it is being checked."
    ),
}
HELD = (
    "An operator has put such calls on hold, so this one did not run. Do not retry it now. "
    "Tell the user."
)
NOBODY_CAN_APPROVE = (
    "Nobody can approve it under the policy in force, so it will expire unless an admin changes "
    "that. Do not propose it again. Tell the user."
)
_EDITED = " A reviewer changed its arguments: go by the new ones."


def message(
    action: Action, details: Sequence[str], comment: str | None, stranded: bool = False
) -> str:
    """`stranded` says that nobody can approve the action."""
    if action.status in _FIXED:
        edited = action.edited and action.status != "expired"
        return _FIXED[action.status] + (_EDITED if edited else "")
    said = f" The reason given: {_sentence(comment)}" if comment else ""
    if action.status == "rejected":
        return f"A person rejected the call, and it did not run.{said} Do not propose it again."
    if action.status == "cancelled":
        return f"The call was cancelled, and did not run.{said} Propose it again only if asked."
    reasons = action.decision.reasons
    if action.status == "pending":
        causes = "".join(f" {_sentence(reason.message)}" for reason in reasons)
        advice = NOBODY_CAN_APPROVE if stranded else "Wait, and do not propose it again."
        return f"The call is waiting for a person.{causes} {advice}"
    blocking = [reason for reason in reasons if reason.effect != "review"]
    causes = " ".join(map(_sentence, [*(reason.message for reason in blocking), *details]))
    return f"The call was denied, and did not run. {causes} {_after_a_denial(action, blocking)}"


def _after_a_denial(action: Action, reasons: Sequence[Reason]) -> str:
    codes = {reason.code for reason in reasons}
    if codes & {"fact", "grounded"} and codes <= {"fact", "grounded", "schema"}:
        if "grounded" in codes:
            return "Do not guess. Look the value up or ask the user for it, and then try again."
        return "Then try this call again."
    others = [reason for reason in reasons if reason.code not in ("schema", "unknown_tool")]
    if not action.decision.policy_version or not all(reason.unevaluable for reason in others):
        return "Do not retry it. Tell the user."
    if others:
        # What is missing may be a fact, which the model cannot supply.
        return "If an argument is at fault, correct it and try again. If not, tell the user."
    return "Correct it and try again."


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "。", "！", "？")) else f"{text}."
