"""Agents, reviewers and a payment system. They write down what they sent and were told."""

import asyncio
import itertools
import time
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import aiohttp

AGENTS = [f"agent:a{number}" for number in range(32)]
REVIEWERS = ["user:mei", "user:omar", "user:sam"]
AUDITOR = "user:audrey"
CREDIT_LIMIT = 1000
LARGE_REFUND = 500
JOBS_A_CUSTOMER = 24
GIVE_UP_SECONDS = 90

POLICY = f"""
tools:
  credit: {{risk: low, business_id: args.order, lease: 3s}}
  refund:
    risk: medium
    business_id: args.order
    lease: 3s
    rules:
      - {{name: large, when: "args.amount > {LARGE_REFUND}", then: review, quorum: 2}}
limits:
  - {{name: credits, tools: [credit], sum: args.amount, per: user, window: 24h,
     max: {CREDIT_LIMIT}, then: deny}}
roles:
  support: {{call: ["*"]}}
  reviewer: {{approve: ["*"]}}
  auditor: {{grants: [audit]}}
members:
  "user:*": [support]
  "{AUDITOR}": [auditor]
"""
POLICY += "".join(f'  "{agent}": [support]\n' for agent in AGENTS)
POLICY += "".join(f'  "{reviewer}": [reviewer]\n' for reviewer in REVIEWERS)
POLICY += "rollout:\n" + "".join(f"  {agent[6:]}: {{tier: low_risk}}\n" for agent in AGENTS)


class Payment(NamedTuple):
    job: str
    tool: str
    customer: str
    amount: int
    approvers: frozenset
    """Who had sent an approval of this job, with this amount, by the time it was paid."""


@dataclass
class History:
    """A job is one call that an agent wants made. Its name is its request id and its key."""

    acknowledged: set = field(default_factory=set)
    """The job, type and actor of each event that an answer vouched for."""
    payments: list = field(default_factory=list)
    """Every effect. The payment system has no idempotency key, so it hides no repeat."""
    approvals: defaultdict = field(default_factory=lambda: defaultdict(set))
    rejected: set = field(default_factory=set)
    statuses: Counter = field(default_factory=Counter)
    denials: int = 0


class Clients:
    def __init__(self, urls, tokens, seed):
        self.history = History()
        self.stopping = False
        self.only = None
        """The URL that gets each request first, so that one server writes alone, from its cache."""
        self._urls, self._tokens, self._seed = urls, tokens, seed
        self._routes = Random(seed)
        self._jobs = itertools.count()
        self._paid = set()

    async def run(self):
        """Until `stopping` is set and each agent has finished the job it was on."""
        timeout = aiohttp.ClientTimeout(total=4)
        connector = aiohttp.TCPConnector(limit=0)
        async with (
            aiohttp.ClientSession(timeout=timeout, connector=connector) as self._http,
            asyncio.TaskGroup() as group,
        ):
            reviewers = [group.create_task(self._review(each)) for each in REVIEWERS]
            await asyncio.gather(*map(self._work, AGENTS))
            for reviewer in reviewers:
                reviewer.cancel()

    async def _work(self, agent):
        random = Random(f"{self._seed} {agent}")
        while not self.stopping:
            await asyncio.sleep(random.uniform(0, 1))
            number = next(self._jobs)
            job, tool = f"job-{number}", random.choice(["credit", "credit", "refund"])
            amount = random.randint(50, 200) if tool == "credit" else random.randint(1, 999)
            call = {
                "tool": tool,
                "arguments": {"order": job, "amount": amount},
                "request_id": job,
                "idempotency_key": job,
                "on_behalf_of": f"customer-{number // JOBS_A_CUSTOMER}",
            }
            note = {"id": job, "type": "intent", "request_id": job}
            if (await self._send(agent, "/events", {"events": [note]}))[0] == 200:
                self.history.acknowledged.add((job, "intent", agent))
            # Twice at once, as when a queue delivers a message again.
            twins = [self._attempt(agent, call, Random(random.random())) for _ in range(2)]
            await asyncio.gather(*twins)

    async def _attempt(self, agent, call, random):
        job, claim_id = call["request_id"], uuid.uuid4().hex
        claim = {"arguments": call["arguments"], "claim_id": claim_id}
        at_once = {"claim": True, "claim_id": claim_id} if random.random() < 0.5 else {}
        status, action = await self._send(agent, "/actions", call | at_once)
        assert status in (200, 201), action
        self.history.acknowledged.add((job, "action.proposed", agent))
        self.history.denials += status == 201 and action["status"] == "denied"
        path, give_up = f"/actions/{action['id']}", time.monotonic() + GIVE_UP_SECONDS
        while not action["execute"]:
            if action["status"] not in ("pending", "approved"):
                return
            assert time.monotonic() < give_up, f"{job} was never decided"
            if action["status"] == "pending" and random.random() < 0.7:
                status, answer = await self._send(agent, f"{path}?wait=2")
            else:
                status, answer = await self._send(agent, f"{path}/claim", claim)
            if status == 404:
                return  # It was acknowledged, so the checker will report it as lost.
            action = answer.get("action", answer)
        self.history.acknowledged.add((job, "action.claimed", agent))
        self._pay(call, action["arguments"]["amount"])
        if random.random() < 0.05:
            return  # The agent dies with the money sent.
        result = {"claim_id": claim_id, "outcome": "succeeded"}
        if (await self._send(agent, f"{path}/result", result))[0] == 200:
            self.history.acknowledged.add((job, "action.reported", agent))

    def _pay(self, call, amount):
        job = call["request_id"]
        approvers = frozenset(self.history.approvals[job, amount])
        self.history.payments.append(
            Payment(job, call["tool"], call["on_behalf_of"], amount, approvers)
        )
        self._paid.add(job)

    async def _review(self, reviewer):
        random = Random(f"{self._seed} {reviewer}")
        while True:
            await asyncio.sleep(random.uniform(0.1, 0.6))
            _, queue = await self._send(reviewer, "/approvals?limit=1000")
            await asyncio.gather(*(self._decide(reviewer, each, random) for each in queue["items"]))

    async def _decide(self, reviewer, action, random):
        job, path = action["request_id"], f"/actions/{action['id']}"
        if action["status"] == "unknown":
            body = {"outcome": "succeeded", "comment": "The payment system has it."}
            if (
                job in self._paid
                and (await self._send(reviewer, f"{path}/resolve", body))[0] == 200
            ):
                self.history.acknowledged.add((job, "action.resolved", reviewer))
            return
        decision = "reject" if random.random() < 0.1 else "approve"
        if decision == "approve":
            self.history.approvals[job, action["arguments"]["amount"]].add(reviewer)
        vote = {"decision": decision, "revision": action["revision"]}
        status, answer = await self._send(reviewer, f"{path}/votes", vote)
        if status == 200:
            self.history.acknowledged.add((job, "action.voted", reviewer))
            if answer["status"] == "rejected":
                self.history.rejected.add(job)

    async def _send(self, principal, path, body=None):
        """Sends the same request, to any server, until one of them answers it."""
        headers = {"authorization": f"Bearer {self._tokens[principal]}"}
        give_up = time.monotonic() + GIVE_UP_SECONDS
        method, first = "POST" if body else "GET", self.only
        while time.monotonic() < give_up:
            url, first = f"{first or self._routes.choice(self._urls)}/v1{path}", None
            try:
                async with self._http.request(method, url, json=body, headers=headers) as response:
                    answer = await response.json(content_type=None)
            except (aiohttp.ClientError, TimeoutError):
                self.history.statuses["no answer"] += 1
            else:
                self.history.statuses[response.status] += 1
                if response.status < 500:
                    return response.status, answer
            await asyncio.sleep(0.15)
        raise AssertionError(f"no server answered {path} for {GIVE_UP_SECONDS} seconds")
