"""Taking one fact from the results of earlier calls."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any, Literal, NamedTuple

from approvals.action import Action
from approvals.history.past import Past
from approvals.same_call import business_ids
from authz.expressions import Unevaluable, Variables
from authz.history_plan import FactSource, value_at
from authz.ids import folded
from authz.values import canonical, same

Gap = Literal["missing", "too_old", "erased", "outdated"]
"""Why a fact cannot be had."""


class Found(NamedTuple):
    value: Any = None
    sources: tuple[Action, ...] = ()
    gap: Gap | None = None
    outdated_by: Action | None = None


class Search(NamedTuple):
    """What the facts of one call are sought with."""

    past: Past
    given: dict[str, Any]
    """The variables that `where` reads of the call."""
    asked_at: datetime
    """When the call was proposed. The wait for a person ages no fact."""
    own_id: str | None
    """The call's action, if it is recorded already."""


def find(fact: FactSource, search: Search) -> Found:
    return _every(fact, search) if fact.declared.all else _latest(fact, search)


def _latest(fact: FactSource, search: Search) -> Found:
    erased: list[Action] = []
    for action, result in _matches(fact, search):
        if result is None:
            erased.append(action)
        elif not all(_are_apart(action, other) for other in erased):
            break
        elif _was_asked_again(action, search.past):
            return Found(gap="outdated")
        else:
            return _fault(fact, action, search) or Found(result, (action,))
    return Found(gap="erased" if erased else "missing")


def _was_asked_again(source: Action, past: Past) -> bool:
    """Whether the same look-up was made later. Its answer, which did not fit, replaces this one."""
    if source.decision.risk != "read":
        return False
    for later in past.succeeded:
        if later is source:
            break
        is_alike = later.business_id == source.business_id and later.tool == source.tool
        if is_alike and same(past.arguments(later), past.arguments(source)):
            return True
    return False


def _every(fact: FactSource, search: Search) -> Found:
    """A look-up that cannot be used is a gap until it is made again, as a rule may need it."""
    usable: list[tuple[Action, dict[str, Any]]] = []
    fault = too_old = None
    for action, result in _matches(fact, search):
        arguments = search.past.arguments(action)
        is_read = action.decision.risk == "read"
        if _is_too_old(fact, action, search):
            too_old = too_old or (Found(gap="too_old") if is_read else None)
        elif result is None or arguments is None:
            if not (is_read and any(_repeats(later, action) for later, _ in usable)):
                fault = fault or Found(gap="erased")
        elif is_read and (found := _fault(fact, action, search)):
            search.past.spend(10 * len(usable))
            later_calls = (canonical([each["tool"], each["arguments"]]) for _, each in usable)
            if canonical([action.tool, arguments]) not in later_calls:
                fault = fault or found
        else:
            usable.append((action, {"tool": action.tool, "arguments": arguments, "result": result}))
    if not fact.declared.optional and (gap := fault or (None if usable else too_old)):
        return gap
    usable.reverse()
    return Found([item for _, item in usable], tuple(action for action, _ in usable))


def _matches(fact: FactSource, search: Search) -> Iterator[tuple[Action, Any]]:
    """Latest first, each call that fits with its result, and each erased one with None."""
    past, tools = search.past, fact.tools
    required = fact.required_texts(search.given)
    for action in past.succeeded:
        if action.tool not in tools:
            continue
        content = past.content(action.result_seq)
        arguments = past.arguments(action) if fact.reads_arguments else {}
        if content is None or arguments is None:
            yield action, None
        elif content.value is not None:
            earlier = {"result": content.value, "arguments": arguments, "tool": action.tool}
            for path, text in required:
                if value_at(path, earlier) != text:
                    break
            else:
                if _fits(fact, earlier, search):
                    yield action, content.value


def _fits(fact: FactSource, earlier: dict[str, Any], search: Search) -> bool:
    if fact.where is None:
        return True
    variables = Variables(**search.given, **earlier)
    search.past.spend(sum(fact.where_prices(variables)))
    try:
        return fact.where.is_true(variables)
    except Unevaluable:
        return False


def _fault(fact: FactSource, source: Action, search: Search) -> Found | None:
    if write := _later_write(source, search):
        # Someone else's write may be out of the caller's reach, so it is not named.
        return Found(gap="outdated", outdated_by=write if write in search.past.writes else None)
    return Found(gap="too_old") if _is_too_old(fact, source, search) else None


def _is_too_old(fact: FactSource, source: Action, search: Search) -> bool:
    within, read_at = fact.declared.within, source.succeeded_at
    return within is not None and read_at is not None and search.asked_at - read_at > within


def _later_write(source: Action, search: Search) -> Action | None:
    """A write on the source's business id, by anyone, that may have taken effect since it began."""
    past, ids = search.past, business_ids(source)
    if source.decision.risk != "read":
        # What a write made, such as a booking, has its id only in the result.
        ids = list(dict.fromkeys([*ids, *map(folded, source.related_ids)]))
    if not ids:
        return _later_write_alike(source, search)
    past.spend(10 * len(ids) + len(past.writes))
    since = source.claimed_at or source.created_at
    for write in chain(past.writes, *(past.records.writes(each, since) for each in ids)):
        if _may_follow(write, source, search) and not set(ids).isdisjoint(business_ids(write)):
            return write
    return None


def _later_write_alike(source: Action, search: Search) -> Action | None:
    """For a look-up with no business id: a write of this history that has all its arguments."""
    past = search.past
    past.spend(len(past.writes))
    later = [each for each in past.writes if _may_follow(each, source, search)]
    if not later or not (asked := past.arguments(source)):
        return None
    for write in later:
        sent = past.arguments(write) or {}
        if all(name in sent and same(sent[name], value) for name, value in asked.items()):
            return write
    return None


def _may_follow(write: Action, source: Action, search: Search) -> bool:
    before = search.past.before
    return (
        write.claim_seq is not None
        and write.seqs[-1] > (source.claim_seq or source.seq)
        and write.status != "failed"
        and write.id not in (source.id, search.own_id)
        and (before is None or write.claim_seq < before)
    )


def _are_apart(one: Action, other: Action) -> bool:
    ours, theirs = business_ids(one), business_ids(other)
    return bool(ours and theirs) and set(ours).isdisjoint(theirs)


def _repeats(later: Action, earlier: Action) -> bool:
    """As far as can be told once the earlier call's arguments are erased."""
    return later.tool == earlier.tool and business_ids(later) == business_ids(earlier)
