"""The finding `unexpected_result`: a result that breaks its tool's `expect`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from approvals.action import Action
from approvals.events import Reported
from approvals.recall import as_decided
from authz.assess import call_variables
from authz.budget import MAX_ID_STEPS
from authz.expressions import Expression, Prices, Unevaluable, Variables, expression
from authz.policy import Policy
from authz.terms import bare_name
from foureyes.engine.history import past_of
from foureyes.engine.reader import Reader
from foureyes.service.actions.lifecycle import current_call
from foureyes.service.findings.signs import Found, Sign, Stretch, Subject, add_up
from ledger.schema import events
from projections.results import as_data

PAYLOADS_AT_ONCE = 25


def unexpected_results(reader: Reader, stretch: Stretch) -> Iterator[Found]:
    return add_up(reader, stretch, _signs(reader, stretch), 1, timedelta(0))


def variables_of(reader: Reader, policy: Policy, action: Action, **more: Any) -> Variables | None:
    """What the action's expressions read. None if it was erased."""
    if (call := current_call(reader, action)) is None:
        return None
    if plan := policy.history_plan(call.tool):
        call = as_decided(policy, call, action, past_of(reader, call, action.arguments_seq))
    return call_variables(call, action.created_at, plan, call.recalled, **more)


def answer(condition: Expression, variables: Variables) -> bool | None:
    """None if it cannot be evaluated, or only at too great a cost."""
    try:
        is_affordable = Prices([condition])(variables)[0] <= MAX_ID_STEPS
        return condition.is_true(variables) if is_affordable else None
    except Unevaluable:
        return None


def _signs(reader: Reader, stretch: Stretch) -> Iterator[Sign]:
    tools, row = stretch.policy.file.tools, events.c
    if not (checked := [name for name, tool in tools.items() if tool.expect]):
        return
    query = select(row.seq, row.action_id).where(
        row.tenant == reader.tenant,
        row.type == Reported.TYPE,
        row.seq.between(stretch.start, stretch.end - 1),
        row.tool.concat("").in_(checked),
    )
    reports = reader.connection.execute(query).all()
    for _, action_id in reports:
        reader.workspace.want_action(action_id)
    done = [
        (seq, action)
        for seq, action_id in reports
        if (action := reader.workspace.action(action_id))
        and (action.result_seq, action.reported) == (seq, "succeeded")
    ]
    for first in range(0, len(done), PAYLOADS_AT_ONCE):
        some = done[first : first + PAYLOADS_AT_ONCE]
        reader.cache.payloads.clear()
        reader.want_payloads(s for seq, each in some for s in (seq, each.seq, each.arguments_seq))
        for seq, action in some:
            if broken := _broken(reader, stretch.policy, action):
                about = (action.id, bare_name(action.owner), action.tool)
                subject = Subject("unexpected_result", *about, rule=broken)
                yield Sign(seq, action.updated_at, action.id, action.labels, [subject])


def _broken(reader: Reader, policy: Policy, action: Action) -> str:
    """The expectations that do not hold, as one expression. A missing field breaks one too."""
    if (report := reader.payload(action.result_seq)) is None:
        return ""
    variables = variables_of(reader, policy, action, result=as_data(report.get("result")))
    broken = [
        source
        for source in policy.tools[action.tool].expect
        if variables is not None and not answer(expression(source, True), variables)
    ]
    return " && ".join(f"({source})" if len(broken) > 1 else source for source in broken)
