"""Drive recorded conversations through a live server, as their agent would have.

    foureyes policy apply examples/retail-policy.yaml
    python examples/replay.py retail.jsonl --agent "$(foureyes token create agent:support-bot)" \\
        --reviewer "$(foureyes token create user:mei)" \\
        --reviewer "$(foureyes token create user:omar)"

Each line of the file is {"id", "messages"}, in OpenAI chat form. To "run" a tool is to take its
recorded result. Run it twice: the second time, nothing is executed.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import httpx2

Json = dict[str, Any]


class Facts:
    """What the shop's own systems have said in one conversation. The model supplies none of it."""

    def __init__(self) -> None:
        self.customer: str | None = None
        self._records: dict[str, Json] = {}

    def learn(self, tool: str, result: Any) -> None:
        if tool.startswith("find_user_id"):
            self.customer = self.customer or result
        elif isinstance(result, dict) and (key := result.get("order_id") or result.get("user_id")):
            self._records[key] = result

    def about(self, arguments: Json) -> Json:
        order = self._records.get(arguments.get("order_id", ""))
        if order is None:
            return {}
        chosen = arguments.get("item_ids")
        items = [item for item in order["items"] if chosen is None or item["item_id"] in chosen]
        return {
            "owner": order["user_id"],
            "status": order["status"],
            "item_ids": [item["item_id"] for item in order["items"]],
            "refund": float(sum(Decimal(str(item["price"])) for item in items)),
            "paid_with": [payment["payment_method_id"] for payment in order["payment_history"]],
            "payment_methods": list(
                self._records.get(order["user_id"], {}).get("payment_methods", ())
            ),
        }


def post(client: httpx2.Client, path: str, **body: Any) -> Json:
    response = client.post(f"/v1{path}", json=body)
    if response.is_error:
        raise SystemExit(f"{path}: {response.json()['detail']}")
    answer: Json = response.json()
    return answer


def recorded_calls(messages: list[Json]) -> Iterator[tuple[str, Json, str]]:
    """Results pair with calls by order: models leave call ids empty, and reuse them."""
    calls = [call["function"] for each in messages for call in each.get("tool_calls") or ()]
    results = [each["content"] for each in messages if each["role"] == "tool"]
    for call, result in zip(calls, results, strict=True):
        yield call["name"], json.loads(call["arguments"]), result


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
    request_id, messages = conversation["id"], conversation["messages"]
    asked = next(each["content"] for each in messages if each["role"] == "user")
    intent = {"id": request_id, "type": "intent", "request_id": request_id, "body": {"text": asked}}
    post(agent, "/events", events=[intent])

    facts, counts = Facts(), Counter({"requests": 1})
    for step, (tool, arguments, text) in enumerate(recorded_calls(messages)):
        action = post(
            agent,
            "/actions",
            tool=tool,
            arguments=arguments,
            request_id=request_id,
            idempotency_key=f"{request_id}/{step}",
            on_behalf_of=facts.customer,
            facts=facts.about(arguments),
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
        if action["status"] == "succeeded":
            facts.learn(tool, action["result"])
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
