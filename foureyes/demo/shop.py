"""The shop's side: its tools, and an agent runtime that asks foureyes before it runs one."""

from decimal import Decimal
from importlib.resources import files
from itertools import count
from typing import Any, NamedTuple

from approvals import commands
from approvals.action import Outcome, Verdict
from authz.tokens import Caller
from foureyes.service.access.tokens import issue_token
from foureyes.service.actions.lifecycle import Act, Propose, new_claim_id
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.actions.queries import get_action
from foureyes.service.inputs import Note, Proposal
from foureyes.service.oversight.changes import Decide
from foureyes.service.policy.versions import apply_policy
from foureyes.service.service import Service, system
from foureyes.service.views import ActionView

TENANT = "default"
POLICY = files(__package__).joinpath("policy.yaml").read_text(encoding="utf-8")


class Order(NamedTuple):
    id: str
    owner: str
    item: str
    total: Decimal


class Shop:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.operator = system(TENANT, "demo")
        self.refunds: list[Decimal] = []
        self.numbers = count(1001)
        self._callers: dict[str, Caller] = {}
        service.write(self.operator, lambda transaction: apply_policy(transaction, POLICY))

    def caller(self, principal: str) -> Caller:
        if principal not in self._callers:
            secret = self.service.token_secret
            token = self.service.write(self.operator, lambda t: issue_token(t, secret, principal))
            self._callers[principal] = self.service.authenticate(token)
        return self._callers[principal]

    def vote(
        self,
        name: str,
        action: ActionView,
        decision: Verdict = "approve",
        comment: str | None = None,
        arguments: dict[str, Any] | None = None,
    ) -> ActionView:
        voter = self.caller(f"user:{name}")
        vote = commands.Vote(voter, decision, action["revision"], comment, arguments)
        return self.service.write(voter, Decide(action["id"], vote))

    def run(self, tool: str, arguments: dict[str, Any], order: Order) -> dict[str, Any]:
        if tool == "get_order":
            return {
                "order_id": order.id,
                "owner": order.owner,
                "item": order.item,
                "total": order.total,
            }
        if tool == "refund_order":
            self.refunds.append(arguments["amount"])
            return {"refund_id": f"RF-{7000 + len(self.refunds)}", "paid": arguments["amount"]}
        return {"ok": True}


class Conversation:
    """One customer's request, as an agent's runtime handles it."""

    def __init__(self, shop: Shop, order: Order, words: str, agent: str = "support-bot") -> None:
        self.shop, self.order = shop, order
        self.id = f"chat-{next(shop.numbers)}"
        self._agent = shop.caller(f"agent:{agent}")
        self._steps = count(1)
        self.note("intent", body={"text": words})

    def note(self, kind: str, **fields: Any) -> None:
        where = {"id": f"{self.id}/{next(self._steps)}", "type": kind, "request_id": self.id}
        about = {"business_id": self.order.id, "on_behalf_of": self.order.owner}
        note = Note.model_validate(where | about | fields)
        self.shop.service.write(self._agent, RecordNotes(self._agent.principal, [note]))

    def call(
        self,
        tool: str,
        arguments: dict[str, Any],
        *,
        key: str | None = None,
        reason: str | None = None,
        outcome: Outcome = "succeeded",
    ) -> ActionView:
        """Propose a call, and run it if that is granted at once."""
        proposal = Proposal(
            tool=tool,
            arguments=arguments,
            request_id=self.id,
            idempotency_key=key or f"{self.id}/{next(self._steps)}",
            on_behalf_of=self.order.owner,
            reason=reason,
            claim=True,
        )
        action, _ = self.shop.service.write(self._agent, Propose(self._agent, proposal))
        return self._run(action, outcome)

    def look(self, action: ActionView) -> ActionView:
        with self.shop.service.read(self._agent) as reader:
            return get_action(reader, action["id"])

    def resume(self, action: ActionView, outcome: Outcome = "succeeded") -> ActionView:
        """Claim an approved action, and run the arguments that were approved."""
        claim = commands.Claim(action["arguments"] or {}, new_claim_id())
        return self._run(self.shop.service.write(self._agent, Act(action["id"], claim)), outcome)

    def _run(self, action: ActionView, outcome: Outcome) -> ActionView:
        if not action["execute"]:
            return action
        result = {"error": "timed out" if outcome == "unknown" else "the carrier refused"}
        if outcome == "succeeded":
            result = self.shop.run(action["tool"], action["arguments"] or {}, self.order)
        pretended_ms = 40.0 + int(action["id"][-2:], 16)
        report = commands.Report(action["claim_id"] or "", outcome, result, pretended_ms)
        return self.shop.service.write(self._agent, Act(action["id"], report))
