"""Tests of a policy: calls, each with the decision that it must get."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, PlainValidator
from typing_extensions import TypedDict

from approvals import events
from approvals.action import Action, Decision
from approvals.approvers import approvers
from approvals.evolve import Unrecorded, begin
from authz.assess import Call
from authz.policy import Policy
from authz.policy_file import Quorum, Section, empty_as
from authz.policy_reader import read_policy
from authz.tokens import Caller
from authz.yaml_document import BadDocument, Document, Finding
from foureyes.errors import suggestion
from foureyes.service.inputs import BusinessId
from foureyes.service.policy.sandbox import Sandbox, sandbox
from foureyes.service.policy.simulation_report import RULINGS, Ruling, unevaluable_checks
from foureyes.service.service import Service
from projections.filters import Id, Time

MAX_CALLS = 20_000

JsonObject = Annotated[dict[str, Any], empty_as(dict)]


def _ruling(word: Any) -> Any:
    """An action's status, such as `pending`, may stand for its ruling."""
    return next((ruling for status, ruling in RULINGS.items() if status == word), word)


class Setting(Section):
    """What a call takes from its case, and a case from the file, unless it says otherwise."""

    agent: Id | None = None
    on_behalf_of: Id | None = None
    request_id: Id | None = None
    conversation_id: Id | None = None
    model: Id | None = None
    prompt_version: BusinessId | None = None
    now: Time | None = None


class Attempt(Setting):
    tool: Id
    arguments: JsonObject = Field(default_factory=dict)
    facts: JsonObject = Field(default_factory=dict)
    business_id: BusinessId | None = None


class Earlier(Attempt):
    outcome: Literal["succeeded", "failed", "unknown", "rejected", "pending"] = "succeeded"
    times: int = Field(1, ge=1, le=1000)
    result: Any = None


class Said(Setting):
    """A message from the end user."""

    said: str


def _call_or_message(given: Any) -> Earlier | Said:
    return (Said if isinstance(given, dict) and "said" in given else Earlier).model_validate(given)


def _one_or_more(given: Any) -> Any:
    return [] if given is None else [given] if isinstance(given, str) else given


def _votes_by_role(given: Any) -> Any:
    roles = _one_or_more(given)
    is_list = isinstance(roles, list) and all(isinstance(role, str) for role in roles)
    return dict.fromkeys(roles) if is_list else roles


class Case(Attempt):
    name: str | None = None
    after: Annotated[
        list[Annotated[Earlier | Said, PlainValidator(_call_or_message)]], empty_as(list)
    ] = Field(default_factory=list)
    said: Annotated[list[str], BeforeValidator(_one_or_more)] = Field(default_factory=list)
    """What the end user writes between the last of `after` and the call."""
    approvers: Annotated[dict[str, Quorum | None], BeforeValidator(_votes_by_role)] | None = None
    """Every role whose votes are needed, each perhaps with how many."""
    quorum: Quorum | None = None
    expect: Annotated[Ruling, BeforeValidator(_ruling)]
    reasons: Annotated[list[str], empty_as(list)] = Field(default_factory=list)
    unevaluable: Annotated[list[str], empty_as(list)] = Field(default_factory=list)
    labels: Annotated[dict[str, str | int | bool | None], empty_as(dict)] = Field(
        default_factory=dict
    )
    may_approve: list[str] | None = None
    """All the members who may approve the call. Anyone who is not listed must not be able to."""


class Cases(Setting):
    cases: list[Case] = Field(min_length=1)


class CaseResult(TypedDict):
    name: str
    line: int
    passed: bool
    expected: Ruling
    got: Ruling
    missing_reasons: list[str]
    unevaluable: list[str]
    """The rules and limits that could not be evaluated, though the case does not expect that."""
    wrong_approvers: str | None
    """Who must approve, if the case expects others."""
    reasons: list[str]
    mismatches: list[str]
    """How its labels and approvers differ from those expected."""


class CaseResults(TypedDict):
    passed: int
    failed: int
    cases: list[CaseResult]
    untested_tools: list[str]


def run_cases(policy_text: str, cases_text: str) -> CaseResults:
    """Decides each case in an empty ledger. Raises `BadDocument` for a mistake in either file."""
    policy, document = read_policy(policy_text), Document(cases_text)
    if document.data is None:
        raise BadDocument([Finding(1, "the file is empty. Add a list of `cases`.")])
    file = document.validate(Cases)
    only_agent = policy.agents[0] if len(policy.agents) == 1 else None
    defaults = Setting(agent=only_agent, request_id="request", now=datetime.now(UTC))
    _check(document, file, policy, defaults)
    results = []
    for index, case in enumerate(file.cases):
        with sandbox(policy_text) as ledger:
            action = _play(ledger, case, [case, file, defaults])
        line = document.finding(("cases", index), "").line
        results.append(
            _result(case, line, action.decision, list(_mismatches(case, action, policy)))
        )
    passed = sum(result["passed"] for result in results)
    return {
        "passed": passed,
        "failed": len(results) - passed,
        "cases": results,
        "untested_tools": sorted(policy.file.tools.keys() - {case.tool for case in file.cases}),
    }


def run_cases_job(_service: Service, _caller: Caller, policy: str, cases: str) -> CaseResults:
    return run_cases(policy, cases)


def _check(document: Document, file: Cases, policy: Policy, defaults: Setting) -> None:
    """Refuses an unknown tool or agent, with which any case that expects a denial would pass."""
    mistakes = []
    earlier = (getattr(each, "times", 1) for case in file.cases for each in case.after)
    if len(file.cases) + sum(earlier) > MAX_CALLS:
        mistakes.append(Finding(1, f"more than {MAX_CALLS:,} calls. Split the file."))
    for index, case in enumerate(file.cases):
        for role in (case.approvers or {}).keys() - policy.file.roles.keys():
            unknown = f"{role!r} is no role of the policy.{suggestion(role, policy.file.roles)}"
            mistakes.append(document.finding(("cases", index, "approvers"), unknown))
        for number, attempt in enumerate([*case.after, case]):
            path = ("cases", index) if attempt is case else ("cases", index, "after", number)
            meant = case.reasons if attempt is case else ()
            agent = _setting("agent", [attempt, case, file, defaults])
            problem = None
            if agent is None:
                problem = "no `agent`. Name one here, or at the top of the file."
            elif isinstance(attempt, Said):
                continue
            elif attempt.tool not in policy.file.tools and "unknown_tool" not in meant:
                problem = _unlisted(attempt.tool, list(policy.file.tools), "unknown_tool")
            elif not policy.permissions.roles(_principal(agent)) and "not_permitted" not in meant:
                problem = _unlisted(agent, policy.agents, "not_permitted")
            if problem:
                mistakes.append(document.finding(path, problem))
    if mistakes:
        raise BadDocument(mistakes)


def _unlisted(name: str, listed: list[str], reason: str) -> str:
    remedy = f"To test that it is denied, add `reasons: [{reason}]`."
    return f"{name!r} is not in the policy.{suggestion(name, listed)} {remedy}"


def _play(ledger: Sandbox, case: Case, settings: list[Setting]) -> Action:
    for index, earlier in enumerate(case.after):
        if isinstance(earlier, Said):
            _say(ledger, earlier.said, [earlier, *settings])
            continue
        for repeat in range(earlier.times):
            action_id, call = f"earlier_{index + 1}_{repeat + 1}", _call(ledger, earlier, settings)
            proposed = ledger.consider(call)
            ledger.begin(action_id, call, proposed)
            if earlier.outcome == "rejected":
                if proposed.status in ("pending", "approved"):
                    ledger.record(action_id, call, [events.Step(events.Rejected("rejected"))])
            elif earlier.outcome != "pending":
                ledger.finish(action_id, earlier.outcome, earlier.result)
    for text in case.said:
        _say(ledger, text, settings)
    call = _call(ledger, case, settings)
    return begin("case", call, ledger.consider(call), Unrecorded(ledger.transaction.now))


def _say(ledger: Sandbox, text: str, settings: list[Setting]) -> None:
    about = _setting_out(ledger, settings)
    ledger.hear(about, about.conversation_id, {"text": text})


def _call(ledger: Sandbox, attempt: Attempt, outer: list[Setting]) -> Call:
    call = replace(
        _setting_out(ledger, [attempt, *outer]),
        tool=attempt.tool,
        arguments=attempt.arguments,
        facts=attempt.facts,
        business_id=attempt.business_id,
    )
    return ledger.identified(call)


def _setting_out(ledger: Sandbox, settings: list[Setting]) -> Call:
    """Moves the clock on, and gives a blank call that says who acts, and for whom."""
    ledger.advance(_setting("now", settings))
    return Call(
        _principal(_setting("agent", settings)),
        "",
        {},
        _setting("request_id", settings),
        on_behalf_of=_setting("on_behalf_of", settings),
        conversation_id=_setting("conversation_id", settings),
        model=_setting("model", settings),
        prompt_version=_setting("prompt_version", settings),
    )


def _setting(name: str, innermost_first: list[Setting]) -> Any:
    return next(filter(None, (getattr(each, name) for each in innermost_first)), None)


def _principal(agent: str) -> str:
    return f"agent:{agent.removeprefix('agent:')}"


def _wrong_approvers(case: Case, decision: Decision) -> str | None:
    needs = sorted(decision.requirements, key=lambda need: need.quorum)
    by_role = {need.role: need.quorum for need in needs if need.role}
    quorum = needs[-1].quorum if needs else 0
    expected = by_role if case.approvers is None else case.approvers
    if (
        expected.keys() == by_role.keys()
        and all(votes in (None, by_role[role]) for role, votes in expected.items())
        and case.quorum in (None, quorum)
    ):
        return None
    roles = ", ".join(f"{role}: {votes}" for role, votes in sorted(by_role.items()))
    return f"approvers: {{{roles}}}, quorum: {quorum}"


def _mismatches(case: Case, action: Action, policy: Policy) -> Iterator[str]:
    """A label that cannot be evaluated must be expected, or the case would pass by accident."""
    for name in dict.fromkeys([*action.labels, *case.labels]):
        got, expected = action.labels.get(name), case.labels.get(name)
        text = str(expected).lower() if isinstance(expected, bool) else str(expected)
        if name not in action.labels:
            yield f"the tool has no label {name}"
        elif got is None and (name not in case.labels or expected is not None):
            yield (
                f"the label {name} could not be evaluated. Give the case its facts, or expect "
                f"that with `labels: {{{name}: null}}`"
            )
        elif got is not None and name in case.labels and (expected is None or got != text):
            yield f"the label {name} is {got}"
    if case.may_approve is not None:
        listed = {
            each if each.startswith("group:") else f"user:{each.removeprefix('user:')}"
            for each in case.may_approve
        }
        able = {each.member for each in approvers(action, policy)}
        if others := sorted(able - listed):
            yield f"{', '.join(others)} may approve it too"
        if unable := sorted(listed - able):
            yield f"{', '.join(unable)} may not approve it"


def _result(case: Case, line: int, decision: Decision, mismatches: list[str]) -> CaseResult:
    got = RULINGS[decision.status]
    # A rule that cannot be evaluated gives its denial on any call, so that proves nothing.
    counted = [
        r
        for r in decision.reasons
        if r.code == "not_permitted" or r.unevaluable == (r.label in case.unevaluable)
    ]
    given = {name for reason in counted for name in (reason.label, reason.code, reason.name)}
    missing = [name for name in (*case.reasons, *case.unevaluable) if name not in given]
    unevaluable = [name for name in unevaluable_checks(decision) if name not in case.unevaluable]
    wrong_approvers = _wrong_approvers(case, decision)
    return {
        "name": case.name or case.tool,
        "line": line,
        "passed": got == case.expect
        and not (missing or unevaluable or wrong_approvers or mismatches),
        "expected": case.expect,
        "got": got,
        "missing_reasons": missing,
        "unevaluable": unevaluable,
        "wrong_approvers": wrong_approvers,
        "reasons": [f"{reason.label}: {reason.message}" for reason in decision.reasons],
        "mismatches": mismatches,
    }
