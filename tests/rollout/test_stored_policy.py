from foureyes.service.verification import verify_database
from projections.control import PolicyApplied
from tests.support.site import POLICY


def test_a_stored_policy_that_would_be_refused_today_decides_and_verifies(sqlite_tenant):
    text = POLICY.replace("  auditor:", "  barred: {deny: [close_acount]}\n  auditor:")
    sqlite_tenant.write(lambda transaction: transaction.record(PolicyApplied(2, text, (), None)))

    action = sqlite_tenant.client("agent:bot").propose("add_tag", {})

    assert (action["status"], action["policy_version"]) == ("approved", 2)
    assert verify_database(sqlite_tenant.service, sqlite_tenant.operator)["ok"]
    sqlite_tenant.apply(POLICY)
    assert sqlite_tenant.write(lambda transaction: transaction.policy.text) == POLICY
