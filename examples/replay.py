"""Drive recorded conversations through a live server, as their agent would have.

    foureyes policy apply examples/retail-policy.yaml
    python examples/replay.py retail.jsonl --agent "$(foureyes token create agent:support-bot)" \\
        --reviewer "$(foureyes token create user:mei)" \\
        --reviewer "$(foureyes token create user:omar)"

Each line of the file is {"id", "messages"}, in OpenAI chat form. To "run" a tool is to take its
recorded result. It sends no facts: the policy takes them from those results. Run it twice: the
second time, nothing is executed.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2

Json = dict[str, Any]


def post(client: httpx2.Client, path: str, **body: Any) -> Json:
    response = client.post(f"/v1{path}", json=body)
    if response.is_error:
        raise SystemExit(f"{path}: {response.json()['detail']}")
    answer: Json = response.json()
    return answer


def recorded_calls(conversation: Json, agent: httpx2.Client) -> Iterator[tuple[str, Json, str]]:
    """Each call with its result. What the user said before it is recorded first."""
    request_id, messages = conversation["id"], conversation["messages"]
    # Results pair with calls by order: models leave call ids empty, and reuse them.
    results = (each["content"] for each in messages if each["role"] == "tool")
    kind = {"type": "intent"}
    for turn, message in enumerate(messages):
        if message["role"] == "user":
            note = {"id": f"{request_id}/{turn}", "request_id": request_id, **kind}
            post(agent, "/events", events=[note | {"body": {"text": message["content"]}}])
            kind = {"type": "message", "name": "user"}
        for call in message.get("tool_calls") or ():
            yield call["function"]["name"], json.loads(call["function"]["arguments"]), next(results)


def review(action: Json, reviewers: list[httpx2.Client]) -> Json:
    """The scripted reviewers reject an exact duplicate, and approve the rest."""
    copy = any(
        (each["code"], each["name"]) == ("duplicate", "arguments") for each in action["reasons"]
    )
    verdict = (
        {"decision": "reject", "comment": "Already done."} if copy else {"decision": "approve"}
    )
    for reviewer in reviewers:
        if action["status"] == "pending":
            path = f"/actions/{action['id']}/votes"
            action = post(reviewer, path, revision=action["revision"], **verdict)
    return action


def replay(
    conversation: Json, agent: httpx2.Client, reviewers: list[httpx2.Client]
) -> Counter[str]:
    request_id, customer, counts = conversation["id"], None, Counter({"requests": 1})
    for step, (tool, arguments, text) in enumerate(recorded_calls(conversation, agent)):
        action = post(
            agent,
            "/actions",
            tool=tool,
            arguments=arguments,
            request_id=request_id,
            idempotency_key=f"{request_id}/{step}",
            on_behalf_of=customer,
            claim=True,
        )
        if action["status"] == "pending":
            counts["reviewed"] += 1
            action = review(action, reviewers)
        if action["status"] == "approved":
            action = post(agent, f"/actions/{action['id']}/claim", arguments=action["arguments"])
        if action["execute"]:
            counts["executed"] += 1
            action = post(
                agent,
                f"/actions/{action['id']}/result",
                claim_id=action["claim_id"],
                outcome="failed" if text.startswith("Error") else "succeeded",
                result=json.loads(text) if text.startswith("{") else text,
            )
        if action["status"] == "succeeded" and tool.startswith("find_user_id"):
            customer = customer or action["result"]  # The shop's way of signing in.
        counts.update(["actions", action["status"]])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recording", type=Path)
    parser.add_argument("--url", default=os.environ.get("FOUREYES_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--agent", required=True, metavar="TOKEN")
    parser.add_argument("--reviewer", required=True, metavar="TOKEN", action="append")
    options = parser.parse_args()
    agent, *reviewers = (
        httpx2.Client(base_url=options.url, headers={"authorization": f"Bearer {token}"})
        for token in (options.agent, *options.reviewer)
    )
    counts = Counter({"executed": 0})
    with options.recording.open(encoding="utf-8-sig") as lines:
        for line in filter(str.strip, lines):
            counts.update(replay(json.loads(line), agent, reviewers))
    print(json.dumps(counts))


if __name__ == "__main__":
    main()
