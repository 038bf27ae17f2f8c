"""The facts that a decision took from history, masked, for a queue row or a card to show."""

from collections.abc import Callable
from typing import Any

from approvals.action import Action
from foureyes.engine.reader import Reader
from foureyes.service.views import ActionView, action_view
from projections.results import as_data


def history_facts(
    reader: Reader, view: ActionView, may_show: Callable[[Action], bool], *, with_lists: bool
) -> dict[str, Any]:
    """By name. A fact is None if one of its sources is erased, or may not be shown.

    `with_lists` includes the facts that list `all` their calls.
    """
    tool, facts = reader.policy.tools.get(view["tool"]), dict[str, Any]()
    for key, seqs in view["read"].items():
        if (name := key.removeprefix("facts.")) == key or not seqs:
            continue
        declared = tool.facts.get(name) if tool else None
        is_list = len(seqs) > 1 or bool(declared and declared.all)
        if is_list and not with_lists:
            continue
        envelopes = reader.log.envelopes(seqs)
        sources = (reader.workspace.action(envelopes[seq].action_id or "") for seq in seqs)
        views = [action_view(reader, each) for each in sources if each and may_show(each)]
        calls = [
            {
                "tool": each["tool"],
                "arguments": each["arguments"],
                "result": as_data(each["result"]),
            }
            for each in views
            if not each["erased"]
        ]
        if len(calls) < len(seqs):
            facts[name] = None
        else:
            facts[name] = calls if is_list else calls[0]["result"]
    return facts
