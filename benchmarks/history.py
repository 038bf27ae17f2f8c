"""What reading history adds to a call: `python -m benchmarks.history`.

Each conversation has 20 messages and 200 look-ups of 1 KB. One client then times a proposal and its
report over HTTP, for a plain tool and for one with a fact, a grounded argument and a rule on
`said`. The fact's source is the oldest look-up, so that all 200 are considered.
"""

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack

from benchmarks import stage
from benchmarks.driving import fresh_id
from tests.support.site import Client

LOOK_UPS, MESSAGES = 200, 20
POLICY = """
tools:
  get_order: {risk: read, business_id: args.order_id}
  plain:
    risk: medium
    business_id: args.order_id
    rules: [{name: large, when: args.amount > 500, then: deny}]
  with_history:
    risk: medium
    business_id: args.order_id
    facts:
      order: {from: [get_order], where: result.order_id == args.order_id, within: 30m}
    grounded: [order_id]
    rules:
      - {name: large, when: args.amount > facts.order.total, then: deny}
      - {name: unconfirmed, when: "!said[size(said) - 1].matches('(?i)yes')", then: review}
roles: {support: {call: ["*"]}}
members: {"agent:bot": [support]}
rollout: {bot: {tier: medium_risk}}
"""


def call(agent: Client, tool: str, order_id: str, chat: dict[str, str]) -> float:
    """Gives the milliseconds that it took."""
    items = [{"sku": f"sku-{n}", "name": "A thing that was bought", "price": n} for n in range(16)]
    result = {"order_id": order_id, "total": 500, "items": items}
    started = time.perf_counter()
    action = agent.propose(tool, {"order_id": order_id, "amount": 80}, claim=True, **chat)
    assert agent.report(action, result=result)["status"] == "succeeded"
    return (time.perf_counter() - started) * 1000


def converse(agent: Client, chat: dict[str, str]) -> dict[str, list[float]]:
    note = {"type": "message", "name": "user", "body": {"text": "Yes, please do."}} | chat
    agent.post("/v1/events", events=[note | {"id": fresh_id()} for _ in range(MESSAGES)])
    orders = [fresh_id() for _ in range(LOOK_UPS)]
    for order_id in orders:
        call(agent, "get_order", order_id, chat)
    times = defaultdict(list)
    for turn, order_id in enumerate(orders[:10]):
        times["plain"].append(call(agent, "plain", fresh_id(), chat))
        name = "with history, later" if turn else "with history, the first in its conversation"
        times[name].append(call(agent, "with_history", order_id, chat))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=15)
    parser.add_argument("--postgresql", action="store_true")
    given = parser.parse_args()
    times = defaultdict(list)
    with ExitStack() as stack:
        url = (
            stack.enter_context(stage.postgresql()).create_database() if given.postgresql else None
        )
        agent = stack.enter_context(stage.foureyes(url, POLICY)).client("agent:bot")
        for number in range(given.conversations):
            chat = {"request_id": fresh_id()} | (
                {"conversation_id": fresh_id()} if number % 2 else {}
            )
            for name, each in converse(agent, chat).items():
                times[name] += each
    plain = statistics.median(times["plain"])
    for name, each in times.items():
        print(f"{name}: {statistics.median(each):.2f} ms, {statistics.median(each) / plain:.2f}")


if __name__ == "__main__":
    main()
