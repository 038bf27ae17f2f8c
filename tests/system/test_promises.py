"""Random commands, policies, holds and clock jumps, checked against the product's promises."""

import uuid
from copy import deepcopy

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    precondition,
    rule,
    run_state_machine_as_test,
)

from authz.terms import CAPS, TIERS
from foureyes.service.audit.checkpoints import Acceptance, accept_restore
from foureyes.service.installation.rebuild import rebuild
from tests.support.desk import Desk, derived_tables
from tests.support.time_travel import Moment

LIMIT = 250
LIVE = {"pending", "approved", "running", "unknown", "succeeded"}
SPELLINGS = ["W{}", "w{}", "W{} ", "Ｗ\u200b{}"]
PEOPLE = ["user:mei", "user:omar", "user:raj"]
NEXT = {
    "pending": {"approved", "rejected", "expired", "cancelled"},
    "approved": {"running", "expired", "cancelled", "pending", "denied"},
    "running": {"succeeded", "failed", "unknown"},
    "unknown": {"succeeded", "failed"},
}
MODEL = {"frozen", "known", "grants", "approvals", "tier", "quorum", "approvers"}
"""What this test believes of the database, and so must go back in time with it."""


def policy(tier="low_risk", quorum=1, approvers=PEOPLE, canary=0):
    tool = f"quorum: {quorum}, editable: [amount], business_id: args.order"
    tool += ", rules: [{name: frozen, when: facts.frozen, then: deny}]"
    return f"""
tools:
  low: {{risk: low, {tool}}}
  medium: {{risk: medium, {tool}}}
  high: {{risk: high, {tool}}}
limits: [{{name: cap, tools: [low, medium], sum: args.amount, per: tenant, max: {LIMIT}, then: deny}}]
roles: {{caller: {{call: ["*"]}}, approver: {{approve: ["*"]}}}}
members: {{"agent:bot": [caller], "user:*": [caller], {", ".join(f'"{each}": [approver]' for each in approvers)}}}
rollout: {{bot: {{tier: {tier}, tools: {{high: {{tier: medium_risk, percent: {canary}}}}}}}}}
"""  # noqa: E501


class Promises(RuleBasedStateMachine):
    actions = Bundle("actions")
    backup = None

    def __init__(self, site, seen):
        super().__init__()
        self.desk, self.seen = Desk(site.for_tenant(f"t{uuid.uuid4().hex[:12]}")), seen
        self.desk.clock.offset *= 0
        self.known, self.forgotten, self.grants, self.approvals = {}, {}, {}, {}
        self.frozen = set()
        self.change_policy("low_risk", 1, PEOPLE, 0)

    def note(self, answer):
        """Check a grant against what this test saw, not against what the ledger says."""
        if not answer.get("execute"):
            return
        action_id, tool = answer["id"], answer["tool"]
        assert action_id not in self.grants, "granted twice"
        assert action_id not in self.frozen, "ran on facts that had changed"
        self.grants[action_id] = answer
        tiers = [self.tier, *(hold["cap"] for hold in self.desk.holds())]
        tier = min(tiers, key=CAPS.index)
        assert tier != "stopped"
        automatic = {"low_risk": ["low"], "medium_risk": ["low", "medium"]}.get(tier, [])
        if tool not in automatic:
            voters = self.approvals.get((action_id, str(answer["arguments"])), set())
            voters = (voters & set(self.approvers)) - {f"user:{answer['on_behalf_of']}"}
            assert len(voters) >= self.quorum, "ran without its votes"
        self.seen.add(f"{tool} ran")

    def live_on_the_same_order(self, tool, order):
        return [
            each
            for each in self.known.values()
            if (each["tool"], each["arguments"]["order"][-2:].strip()[-1]) == (tool, str(order))
            and each["status"] in LIVE - {"succeeded"}
        ]

    @initialize(target=actions)
    def start_with_one_of_each(self):
        tools = ["low", "medium", "high"]
        return multiple(*(self.propose(tool, 0, "W{}", 10, 0, claim=True) for tool in tools))

    @rule(
        target=actions,
        tool=st.sampled_from(["low", "medium", "high"]),
        order=st.integers(0, 3),
        spelling=st.sampled_from(SPELLINGS),
        amount=st.sampled_from([10, 100]),
        key=st.integers(0, 30),
        claim=st.booleans(),
    )
    def propose(self, tool, order, spelling, amount, key, claim):
        arguments = {"order": spelling.format(order), "amount": amount}
        ids = {"request_id": f"r{key % 2}", "idempotency_key": f"{tool}{key}{arguments}"}
        ids |= {"on_behalf_of": "raj", "facts": {"frozen": False}}
        answer = self.desk.propose(tool, arguments, claim=claim, **ids)
        self.frozen.discard(answer["id"])
        if tool == "medium" and answer["id"] not in self.known:
            for earlier in self.live_on_the_same_order(tool, order):
                assert answer["status"] not in ("approved", "running"), "a duplicate was let run"
                if earlier["business_id"] != answer["business_id"]:
                    self.seen.add("another spelling")
        self.note(answer)
        self.known.setdefault(answer["id"], answer)
        self.every_step_is_allowed()
        return answer["id"]

    @rule(
        action=actions,
        voters=st.lists(st.sampled_from(PEOPLE), min_size=1, max_size=3),
        amount=st.sampled_from([None, None, None, 20, 200]),
        then_claim=st.booleans(),
    )
    def approve(self, action, voters, amount, then_claim):
        for voter in voters:
            current = self.latest(action)
            edit = amount and current["arguments"] | {"amount": amount}
            answer = self.desk.vote(current, voter, arguments=edit)
            if "refused" not in answer:
                self.approvals.setdefault((action, str(answer["arguments"])), set()).add(voter)
            self.every_step_is_allowed()
        if then_claim:
            self.claim(action, tamper=False)

    @rule(action=actions, tamper=st.sampled_from([False, False, True]))
    def claim(self, action, tamper):
        answer = self.desk.claim(self.latest(action), {"amount": 1} if tamper else None)
        assert not (tamper and answer.get("execute"))
        self.note(answer)

    @rule(action=actions)
    def claim_on_changed_facts(self, action):
        if (status := self.known.get(action, {}).get("status")) in ("pending", "approved"):
            self.frozen.add(action)
            self.seen.add(f"facts changed when {status}")
            self.note(self.desk.claim(self.known[action], facts={"frozen": True}))

    @rule(action=actions)
    def let_a_hold_outlast_the_deadline(self, action):
        if self.known.get(action, {}).get("status") == "approved":
            hold = self.desk.hold()
            self.wait(25 * 60)
            self.every_step_is_allowed()
            self.desk.lift(hold)
            self.every_step_is_allowed()
            after = self.known[action]
            assert after["held"] or (after["status"], after["votes"]) == ("pending", [])
            for arguments in [key for key in self.approvals if key[0] == action]:
                del self.approvals[arguments]
            self.seen.add("outlasted")

    @rule(action=actions, how=st.sampled_from(["reject", "cancel", "succeeded", "failed"]))
    def end(self, action, how):
        if how == "reject":
            self.desk.vote(self.latest(action), "user:mei", "reject")
        elif how == "cancel":
            self.desk.cancel(self.latest(action))
        else:
            self.desk.resolve(self.latest(action), "succeeded", "user:omar")

    @rule(action=actions, outcome=st.sampled_from(["succeeded", "failed", "unknown"]))
    def report(self, action, outcome):
        if action in self.grants:
            self.desk.report(self.grants[action], outcome)

    @rule(minutes=st.sampled_from([1, 6, 25 * 60]))
    def wait(self, minutes):
        self.desk.clock.skip(minutes=minutes)

    @rule(
        tier=st.sampled_from([*TIERS, "low_risk", "medium_risk"]),
        quorum=st.integers(1, 2),
        approvers=st.sampled_from([PEOPLE, PEOPLE[1:]]),
        canary=st.sampled_from([0, 50, 100]),
    )
    def change_policy(self, tier, quorum, approvers, canary):
        self.desk.site.apply(policy(tier, quorum, approvers, canary))
        self.tier, self.quorum, self.approvers = tier, quorum, approvers

    @rule(cap=st.sampled_from(CAPS))
    def place_or_lift_a_hold(self, cap):
        if holds := self.desk.holds():
            self.desk.lift(holds[0])
        else:
            self.desk.hold(cap)

    @rule(action=actions)
    def back_up_just_before_a_claim(self, action):
        self.approve(action, PEOPLE, None, then_claim=False)
        model = {k: v for k, v in vars(self).items() if k in MODEL}
        self.backup = Moment(self.desk.site), deepcopy(model)
        self.claim(action, tamper=False)

    @precondition(lambda self: self.backup)
    @rule()
    def go_back_in_time(self):
        """No lost grant is given again. Then the operator follows the docs, and work goes on."""
        (moment, model), self.backup = self.backup, None
        lost = [grant for id, grant in self.grants.items() if id not in model["grants"]]
        moment.go_back()
        for grant in lost:
            assert not self.desk.claim(grant).get("execute"), "granted twice"
            self.seen.add("a grant was lost")
        for grant in lost:
            self.desk.cancel(grant)
        self.desk.site.write(lambda transaction: None)
        for hold in self.desk.holds():
            if hold["placed_by"] == "system:restore":
                site = self.desk.site
                accept_restore(site.service, site.operator, Acceptance(reason="A drill"))
                self.desk.lift(hold)
        # The log has forgotten the newer actions, but the bundle still offers their ids.
        self.forgotten = self.forgotten | self.known
        vars(self).update(model)

    def latest(self, action):
        return self.known.get(action) or self.forgotten[action]

    @invariant()
    def every_step_is_allowed(self):
        for action_id, before in self.known.items():
            now = self.known[action_id] = self.desk.read(before)
            assert now["status"] in {before["status"], *NEXT.get(before["status"], ())}
            assert (now["lease_seconds"] is not None) == (action_id in self.grants)
            self.seen.add(now["status"])
        counted = [each for each in self.known.values() if each["tool"] != "high"]
        assert sum(e["arguments"]["amount"] for e in counted if e["status"] in LIVE) <= LIMIT

    def teardown(self):
        live = derived_tables(self.desk.site)
        rebuild(self.desk.service, self.desk.site.tenant)
        assert derived_tables(self.desk.site) == live


def test_no_sequence_of_commands_breaks_a_promise(serverless_site):
    seen = set()

    run_state_machine_as_test(
        lambda: Promises(serverless_site, seen),
        settings=settings(
            max_examples=80,
            stateful_step_count=30,
            derandomize=True,
            database=None,
            phases=[Phase.generate],
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )

    assert seen >= {"high ran", "low ran", "unknown", "expired", "a grant was lost"}
    assert seen >= {"another spelling", "facts changed when approved", "outlasted"}
