"""However two customers' calls interleave, neither changes what happens to the other.

They share request ids and agents. Each one's story is also told alone, in a tenant of its own, and
must come out the same.
"""

import random
import uuid

import pytest

from foureyes.errors import Refusal
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.actions.queries import all_events
from foureyes.service.inputs import Note
from foureyes.service.privacy.erasure import ErasureInput, erase_now
from projections.filters import EventFilter
from tests.support.desk import Desk, codes

POLICY = """
tools:
  find_customer: {risk: read, breaker: 2}
  get_order: {risk: read, business_id: args.order_id, breaker: 2}
  unlock_account: {risk: high}
  refund_order:
    risk: medium
    business_id: args.order_id
    breaker: 1
    rules: [{name: large, when: "args.amount > 50", then: review}]
limits:
  - {name: user, per: user, tools: [refund_order], max: 6, window: 24h, then: deny}
  - {name: order, per: business_id, tools: [refund_order], max: 2, then: review}
  - {name: request, per: request, tools: [refund_order], max: 2, then: review}
roles:
  support: {call: ["*"]}
  supervisor: {approve: ["*"]}
members:
  "agent:*": [support]
  "user:*": [support]
  "user:sam": [supervisor]
rollout:
  bot: {tier: medium_risk}
  other: {tier: medium_risk}
"""
CUSTOMERS, AGENTS, REQUESTS = ("ann", "bob"), ("agent:bot", "agent:other"), ("r1", "r1", "R1", "r2")
VERDICTS = ("approve", "reject")
TRACED = ("type", "request_id", "business_id", "on_behalf_of", "payload", "erased")
STEPS = 50


def orders_of(user):
    return [f"{user}-{number}" for number in range(3)]


class Customer:
    """Takes seeded steps at a desk, and keeps what came of each."""

    def __init__(self, desk, user, seed):
        self.desk, self.user, self.chance = desk, user, random.Random(f"{seed} {user}")
        self.outcomes, self.waiting, self.step_of = [], [], {}

    def step(self):
        kinds = {self.say: 4, self.look_up: 5, self.write: 7, self.decide: 3, self.erase: 1}
        [take] = self.chance.choices(list(kinds), list(kinds.values()))
        self.outcomes.append(take())

    def say(self):
        pick = self.chance.choice
        note = Note(
            id=uuid.uuid4().hex,
            type=pick(["intent", "intent", "message"]),
            request_id=pick(REQUESTS),
            business_id=pick([None, None, *orders_of(self.user)[:1]]),
            on_behalf_of=self.user,
            body=f"{self.user} at step {len(self.outcomes)}",
        )
        self.desk.run(agent := pick(AGENTS), RecordNotes(agent, [note]))

    def look_up(self):
        order = {"order_id": self.chance.choice(orders_of(self.user))}
        return self.call(*self.chance.choice([("find_customer", {}), ("get_order", order)]))

    def write(self):
        pick = self.chance.choice
        if self.chance.random() < 0.25:
            return self.call("unlock_account", {"account": self.user})
        refund = {"order_id": pick(orders_of(self.user)), "amount": pick([10, 10, 60])}
        return self.call("refund_order", refund)

    def call(self, tool, arguments):
        pick = self.chance.choice
        who = {"by": pick(AGENTS), "request_id": pick(REQUESTS), "on_behalf_of": self.user}
        action = self.desk.call(tool, arguments, pick(["succeeded", "failed", "failed"]), **who)
        self.step_of[action["id"]] = len(self.outcomes)
        if action["status"] == "pending":
            self.waiting.append(action)
        # A reason that named the other customer's action would raise here.
        named = [self.step_of[each["action_id"]] for each in action["reasons"] if each["action_id"]]
        return codes(action), named

    def decide(self):
        if not self.waiting:
            return None
        action = self.desk.vote(self.waiting.pop(), decision=self.chance.choice(VERDICTS))
        if action.get("status") == "approved":
            action = self.desk.claim(action)
        if action.get("execute"):
            action = self.desk.report(action)
        return action.get("refused") or action["status"]

    def erase(self):
        target = self.chance.choice([{"user": self.user}, {"business_id": f"{self.user}-0"}])
        include = self.chance.choice([[], ["spellings", "related", "unnamed", "other_ids"]])
        wanted = ErasureInput(reason="Ticket 12", include=include, **target)
        try:
            plan = erase_now(self.desk.service, self.desk.site.operator, wanted)
        except Refusal as refusal:
            return refusal.code
        return [plan[name] for name in ("requests", "actions", "notes", "payloads", "to_cancel")]

    def traces(self):
        """Of the customer and of each order, without the seqs and ids that differ by tenant."""
        searches = [{"business_id": each} for each in orders_of(self.user)]
        searches.append({"on_behalf_of": self.user})
        with self.desk.service.read(self.desk.site.operator) as reader:
            return [
                [
                    (self.step_of.get(event["action_id"]), *(event[name] for name in TRACED))
                    for event in all_events(reader, EventFilter(**search))
                ]
                for search in searches
            ]


def alone(desk, user, seed):
    site = desk.site.for_tenant(f"t{uuid.uuid4().hex[:12]}")
    site.apply(POLICY)
    customer = Customer(Desk(site), user, seed)
    for _ in range(STEPS):
        customer.step()
    return customer


@pytest.mark.parametrize("seed", range(4))
def test_each_customer_fares_as_they_would_alone(desk, seed):
    desk.site.apply(POLICY)
    customers = [Customer(desk, user, seed) for user in CUSTOMERS]
    turns = customers * STEPS
    random.Random(seed).shuffle(turns)

    for customer in turns:
        customer.step()

    for customer in customers:
        expected = alone(desk, customer.user, seed)
        assert customer.outcomes == expected.outcomes
        assert customer.traces() == expected.traces()


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(("request_id", "amount"), [("r1", 10), ("r2", 20)])
def test_the_same_order_is_a_duplicate_whoever_asks(desk, agent, request_id, amount):
    desk.site.apply(POLICY)
    refund = {"order_id": "A1", "amount": 10}
    first = desk.call("refund_order", refund, request_id="r1", on_behalf_of="ann")

    second = desk.call(
        "refund_order",
        refund | {"amount": amount},
        by=agent,
        request_id=request_id,
        on_behalf_of="bob",
    )

    assert (codes(first), codes(second)) == (["succeeded"], ["pending", "duplicate"])


def test_a_limit_that_is_declared_to_span_users_does(desk):
    desk.site.apply(POLICY.replace("per: user", "per: tenant").replace("max: 6", "max: 1"))

    refunds = [
        desk.call("refund_order", {"order_id": user, "amount": 10}, on_behalf_of=user)
        for user in CUSTOMERS
    ]

    assert list(map(codes, refunds)) == [["succeeded"], ["denied", "limit"]]
