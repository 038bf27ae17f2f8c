from foureyes.service.audit.verification import verify_database
from projections.events import PolicyApplied
from tests.support.site import POLICY


def test_a_stored_policy_that_would_be_refused_today_decides_and_verifies(sqlite_tenant):
    text = POLICY.replace("  auditor:", "  barred: {deny: [close_acount]}\n  auditor:")
    sqlite_tenant.write(lambda transaction: transaction.record(PolicyApplied(2, text, (), None)))

    action = sqlite_tenant.client("agent:bot").propose("add_tag", {})

    assert (action["status"], action["policy_version"]) == ("approved", 2)
    assert verify_database(sqlite_tenant.service, sqlite_tenant.operator)["ok"]
    sqlite_tenant.apply(POLICY)
    assert sqlite_tenant.write(lambda transaction: transaction.policy.text) == POLICY


def test_such_a_policy_can_be_simulated_against_drafted_from_and_rolled_back_to(sqlite_tenant):
    text = POLICY.replace("exclusiveMinimum", "minimun")
    sqlite_tenant.write(lambda transaction: transaction.record(PolicyApplied(2, text, (), None)))
    ada, alan = map(sqlite_tenant.client, ("user:ada", "user:alan"))

    draft = ada.post("/v1/promotions/drafts", agent="bot", tier="supervised")
    refused = ada.post("/v1/policy/changes", text=draft["text"])
    alan.vote(ada.post("/v1/policy/changes", text=POLICY))
    rollback = ada.post("/v1/policy/changes", version=2)

    assert (refused.http, refused["errors"][0]["line"]) == (422, 12)
    assert "checks nothing" in rollback["facts"]["warnings"][0]["message"]
    assert alan.vote(rollback)["result"] == {"version": 4}
    sqlite_tenant.apply(POLICY)
    assert "checks nothing" in sqlite_tenant.cli("policy", "rollback", 2).stderr
