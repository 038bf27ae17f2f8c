"""How many wrong writes the airline's policy stops: `python -m benchmarks.airline RECORDING`.

Each line of the recording is {"id", "messages", "meta"}, and `meta.labels` calls each write `right`
or `wrong`, by its call id. Nobody reviews: a write that does not run at once counts as stopped.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import stage
from ledger import codec
from tests.support.site import Client

POLICY = Path(__file__).parents[1] / "examples/airline-policy.yaml"
AGENT = "agent:airline-bot"


class Write(NamedTuple):
    conversation: str
    label: str
    stopped_by: list[str]


def replay(conversation: dict[str, Any], agent: Client) -> Iterator[Write]:
    """Sends the user's messages and the calls in order. A call that runs reports its recording."""
    request_id, messages = conversation["id"], conversation["messages"]
    results = (each["content"] for each in messages if each["role"] == "tool")
    for turn, message in enumerate(messages):
        if message["role"] == "user":
            note = {"id": f"{request_id}/{turn}", "type": "message", "name": "user"}
            note |= {"request_id": request_id, "body": {"text": message["content"]}}
            assert agent.post("/v1/events", events=[note])["recorded"]
        for call in message.get("tool_calls") or ():
            tool, arguments = call["function"]["name"], codec.loads(call["function"]["arguments"])
            action = agent.propose(tool, arguments, request_id=request_id, claim=True)
            result = next(results)
            if action["execute"]:
                outcome = "failed" if result.startswith("Error") else "succeeded"
                assert agent.report(action, outcome, result=result)["status"] == outcome
            if label := conversation["meta"]["labels"].get(call["id"]):
                yield Write(request_id, label, [_name(each) for each in action["reasons"]])


def _name(reason: dict[str, Any]) -> str:
    return str(reason["name" if reason["code"] == "rule" else "code"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    lines = parser.parse_args().recording.read_bytes().splitlines()
    with stage.foureyes(None, POLICY.read_text(encoding="utf-8")) as site:
        agent = site.client(AGENT)
        writes = [write for line in lines for write in replay(codec.loads(line), agent)]
    for label in ("wrong", "right"):
        labelled = [write for write in writes if write.label == label]
        stopped = [write for write in labelled if write.stopped_by]
        print(f"{label}: {len(stopped)} of {len(labelled)} writes did not run at once")
        for name, count in Counter(n for write in stopped for n in write.stopped_by).most_common():
            where = {write.conversation for write in stopped if name in write.stopped_by}
            print(f"  {name}: {count}, in {len(where)} conversations")


if __name__ == "__main__":
    main()
