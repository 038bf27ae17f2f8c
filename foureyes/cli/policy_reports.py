"""Simulations, evidence and test results as plain text."""

from collections.abc import Iterator, Sequence

from foureyes.cli.terminal import table
from foureyes.service.policy.cases import CaseResults
from foureyes.service.policy.simulation_report import Change, Simulation, Tally
from foureyes.service.rollout.promotion import Evidence


def simulation_lines(found: Simulation) -> Iterator[str]:
    total = found["total"]
    if not total["calls"]:
        yield "There is no history to try it on yet. Add some with `foureyes import FILE`."
        return
    yield f"Tried {found['actions']:,} recorded actions and {found['imported']:,} imported calls."
    yield ""
    rows = [[row["agent"], row["tool"], *_counts(row)] for row in found["tools"]]
    heads = ["agent", "tool", "calls", "run", "review", "suggest", "deny", "apart"]
    yield from table([heads, *rows, ["total", "", *_counts(total)]], numbers=range(2, 8))
    yield ""
    yield (
        f"{found['requests_with_person']:,} of {found['requests']:,} requests "
        f"({_percent(found['person_rate'])}) would need a person"
        f"{', going by what is known of the calls set apart' * bool(total['lack_facts'])}."
    )
    facts = ", ".join(found["missing_facts"])
    for count, remark in (
        (total["unevaluable"], "Stopped by a rule or limit that could not be evaluated"),
        (found["unlabelled"], "With a label that could not be evaluated"),
        (found["nobody_can_approve"], "Reviews that nobody could approve"),
        (total["lack_facts"], f"Apart, for lack of {facts}"),
        (total["erased"], "Apart, because they were erased"),
        (total["unreadable"], "Apart, because their arguments are no JSON object"),
        (found["would_run_though_refused"], "Rejected or edited by a person, but would run unseen"),
        (
            found["undated"],
            "Imported with no timestamp, so limits and guards see them as made at once",
        ),
        (found["demotions"], "Automatic demotions"),
    ):
        if count:
            yield f"{remark}: {count:,}."
    for agent in found["agents_without_role"]:
        yield f"agent:{agent} has no role here. Add it to `members`, or name another with --agent."
    if found["reasons"]:
        yield ""
        reasons = [
            [
                each["effect"],
                f"{each['code']} {each['name'] or ''}{' (unevaluable)' * each['unevaluable']}",
                f"{each['calls']:,}",
            ]
            for each in found["reasons"]
        ]
        yield from table([["effect", "reason", "calls"], *reasons], numbers=[2])
    if found["labels"]:
        yield ""
        labels = [
            [
                each["name"],
                each["value"] or "(unevaluable)",
                *(f"{each[count]:,}" for count in ("calls", "reviews", "nobody_can_approve")),
            ]
            for each in found["labels"]
        ]
        heads = ["label", "value", "calls", "reviews", "nobody can approve"]
        yield from table([heads, *labels], numbers=[2, 3, 4])
    yield ""
    yield f"Decisions that change: {found['changed']:,}."
    if found["base_version"]:
        yield f"That is against version {found['base_version']}, the policy in force."
    for change in found["changes"]:
        yield from _change_lines(change)


def evidence_lines(found: Sequence[Evidence]) -> Iterator[str]:
    heads = ["agent", "tool", "tier", "reviews", "edits", "agreed", "at least", "failed", "verdict"]
    rows = [
        [
            each["agent"],
            each["tool"],
            each["tier"] + (f" {each['percent']}%" if each["percent"] < 100 else ""),
            f"{each['reviews']:,}",
            f"{each['edited']:,}",
            _percent(each["agreement"]),
            _percent(each["agreement_lower_bound"]),
            f"{each['failures']:,}/{each['outcomes']:,}",
            each["verdict"]["message"]
            + f" ({each['hasty']:,} too hasty to count)" * (each["hasty"] > 0),
        ]
        for each in found
    ]
    if any(each["model"] or each["prompt_version"] for each in found):
        heads += ["model", "prompt"]
        for row, each in zip(rows, found, strict=True):
            row += [each["model"] or "-", each["prompt_version"] or "-"]
    return table([heads, *rows], numbers=range(3, 8))


def case_lines(results: CaseResults) -> Iterator[str]:
    for case in results["cases"]:
        if case["passed"]:
            continue
        fault = f"expected {case['expected']}, got {case['got']}"
        if names := ", ".join(case["unevaluable"]):
            fault += (
                f", but {names} could not be evaluated. Correct the policy or the case, or "
                f"expect that with `unevaluable: [{names}]`"
            )
        elif case["missing_reasons"]:
            fault += f", without the reason {', '.join(case['missing_reasons'])}"
        elif needed := case["wrong_approvers"]:
            fault += f", with other approvers. It needs {needed}"
        fault += "".join(f"; {each}" for each in case["mismatches"])
        yield f"FAILED line {case['line']}, {case['name']}: {fault}"
        yield from (f"    {reason}" for reason in case["reasons"])
    if untested := results["untested_tools"]:
        yield f"No case tries: {', '.join(untested)}."
    yield f"{results['passed']:,} passed, {results['failed']:,} failed."


def _change_lines(change: Change) -> Iterator[str]:
    before, after = (
        f"{ruling} (votes: {votes})" if votes not in (None, "1") else ruling
        for ruling, votes in (
            (change["before"], change["votes_before"]),
            (change["after"], change["votes_after"]),
        )
    )
    calls = f"{change['calls']:,} {'imported' if change['source'] == 'imported' else 'recorded'}"
    calls += ", with a rule or limit that could not be evaluated" * change["unevaluable"]
    yield f"  {change['agent']}, {change['tool']}: {before} -> {after}, {calls}"
    for example in change["examples"]:
        ids = (example["action_id"], example["request_id"], example["business_id"])
        yield f"      {'  '.join(filter(None, [*ids, *example['reasons']]))}"


def _counts(tally: Tally) -> list[str]:
    apart = tally["lack_facts"] + tally["erased"] + tally["unreadable"]
    ruled = (tally["run"], tally["review"], tally["suggest"], tally["deny"])
    return [f"{count:,}" for count in (tally["calls"], *ruled, apart)]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
