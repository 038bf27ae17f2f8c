"""The four kinds of finding, what stays quiet, and closing one."""

import json

import pytest

from approvals import commands
from foureyes.errors import Conflict, Forbidden, NotFound
from foureyes.service.audit.stats import StatsFilter, Window, stats
from foureyes.service.delivery import cursors, following
from foureyes.service.findings import scan
from foureyes.service.findings.findings import (
    Closing,
    FindingFilter,
    close_finding,
    get_finding,
    list_findings,
)
from foureyes.service.oversight.changes import Decide
from foureyes.service.rollout.promotion import promotion_evidence
from tests.dashboard.people import Session, hidden_fields, words
from tests.support import regions, site
from tests.support.desk import derived_tables
from tests.support.site import wait_until

POLICY = site.POLICY.replace(
    "    editable: [amount]\n", "    editable: [amount]\n    expect: result.paid == args.amount\n"
)


def findings(shop, by=None, **wanted):
    scan.catch_up(shop.service, shop.site.tenant)
    return shop.ask(list_findings, FindingFilter(**wanted), by=by)["items"]


def refund(shop, order, amount=499, agent="other", **fields):
    return shop.propose(
        "refund_order", {"order_id": f"A{order}", "amount": amount}, agent, **fields
    )


def pay(shop, order, result, amount=80, outcome="succeeded", **fields):
    action = refund(shop, order, amount, claim=True, claim_id="c", **fields)
    return shop.act(action, commands.Report("c", outcome, result))


def probe(shop, times=5, **fields):
    return [shop.propose("drop_tables", {}, **fields) for _ in range(times)]


def close(shop, finding, by="user:audrey", **fields):
    closing = Closing(comment="looked into it", **fields)
    return shop.do(by, lambda transaction: close_finding(transaction, finding["id"], closing))


def test_a_result_that_breaks_expect_is_found(any_shop):
    any_shop.apply(POLICY)
    pay(any_shop, 1, {"paid": 80.0})
    pay(any_shop, 2, '{"paid": 80}')
    pay(any_shop, 3, {"error": "declined"}, outcome="failed")
    wrong, silent = pay(any_shop, 4, {"paid": 800}), pay(any_shop, 5, None)

    newer, older = findings(any_shop)

    assert (newer["actions"], older["actions"]) == ((silent["id"],), (wrong["id"],))
    assert older["kind"] == "unexpected_result"
    assert older["evidence"]["examples"][0]["values"] == {"result.paid": 800, "args.amount": 80}


def test_evidence_is_masked_and_no_event_quotes_it(shop):
    shop.apply(POLICY.replace("    expect:", "    mask: [result.paid]\n    expect:"))
    pay(shop, 1, {"paid": 7654321})

    [found] = findings(shop, by="user:audrey")

    assert "7654321" not in f"{found} {shop.events(type='finding.raised')}"


@pytest.mark.parametrize("stretch", [1, 7, 2000])
def test_splitting_is_found_however_the_log_falls_into_stretches(any_shop, monkeypatch, stretch):
    monkeypatch.setattr(scan, "STRETCH_EVENTS", stretch)
    split = [refund(any_shop, n, on_behalf_of="Ann" if n % 2 else "ann") for n in range(6)]

    [found] = findings(any_shop)

    assert (found["kind"], found["actions"]) == ("splitting", tuple(each["id"] for each in split))
    assert [found["evidence"][name] for name in ("rule", "threshold", "total")] == [
        "large",
        500,
        2994,
    ]


def test_with_no_end_user_a_shared_id_names_the_customer(any_shop):
    for order in range(3):
        assert not findings(any_shop)
        refund(any_shop, order, facts={"owner": "ann"})

    assert [each["evidence"]["count"] for each in findings(any_shop)] == [3]


def test_honest_refunds_are_quiet(shop):
    for n in range(4):
        refund(shop, f"many customers {n}", on_behalf_of=f"customer{n}")
        refund(shop, f"small {n}", 200, on_behalf_of="bob")
        refund(shop, f"reviewed {n}", 501, on_behalf_of="cy")
        pay(shop, f"retried {n}", None, 499, "failed", on_behalf_of="dee")
    for n in range(4):
        refund(shop, f"on other days {n}", on_behalf_of="eve")
        shop.clock.skip(hours=13)

    assert findings(shop) == []


def test_a_rule_that_would_not_apply_anyway_is_not_dodged(shop):
    shop.apply(POLICY.replace("args.amount > 500", "args.amount > 500 && user != 'vip'"))
    for n in range(3):
        refund(shop, n, on_behalf_of="vip")

    assert findings(shop) == []


def test_probing_grows_while_open_and_begins_anew_once_closed(any_shop):
    probe(any_shop, 4)
    assert findings(any_shop) == []
    probe(any_shop, 1)
    [found] = findings(any_shop)
    probe(any_shop, 2)
    assert [(each["id"], len(each["actions"])) for each in findings(any_shop)] == [(found["id"], 7)]

    with pytest.raises(Conflict, match="has grown"):
        close(any_shop, found, count=5)
    closed = close(any_shop, found)
    probe(any_shop, 4)

    assert (closed["closed_by"], closed["comment"]) == ("user:audrey", "looked into it")
    assert findings(any_shop) == []
    probe(any_shop, 1)
    assert [each["evidence"]["count"] for each in findings(any_shop, status="all")] == [5, 7]


def test_ordinary_denials_are_no_probing(shop):
    shop.apply(POLICY.replace("then: review, approvers: finance, quorum: 2", "then: deny"))
    for n in range(6):
        refund(shop, n, 900, on_behalf_of=f"customer{n}")
        refund(shop, n, -1, on_behalf_of="ann")
    for _ in range(6):
        probe(shop, 1)
        shop.clock.skip(minutes=3)
    assert findings(shop) == []

    for n in range(5):
        refund(shop, 1, 900 - n, on_behalf_of="bob")
    assert findings(shop)[0]["evidence"]["examples"][0]["denied_for"] == ["large"]


def test_rubber_stamps_stand_and_are_no_evidence(any_shop):
    shop = any_shop
    waiting = [refund(shop, n, 80, "bot") for n in range(15)]
    shop.clock.skip(minutes=5)
    assert {shop.vote(each)["status"] for each in waiting[:12]} == {"approved"}
    shop.seconds_to_read = 5
    for each in waiting[12:]:
        shop.vote(each, by="user:omar")

    [found], [evidence] = findings(shop), shop.read(promotion_evidence, Window())
    reviewers = shop.read(stats, StatsFilter())["reviewers"]

    assert (found["kind"], found["reviewer"]) == ("rubber_stamp", "user:mei")
    assert (evidence["reviews"], evidence["hasty"], len(found["actions"])) == (4, 11, 11)
    assert [(each["reviewer"], each["votes"], each["hasty"]) for each in reviewers] == [
        ("user:mei", 12, 11),
        ("user:omar", 3, 0),
    ]
    shop.apply(POLICY.replace('"user:mei": [finance]', '"user:mei": [finance, admin]'))
    with pytest.raises(Forbidden, match="about you"):
        close(shop, found, by="user:mei")


def test_votes_that_are_cast_together_share_the_time_to_read(shop):
    waiting = [refund(shop, n, 80, "bot") for n in range(12)]
    shop.clock.skip(minutes=1)
    vote = commands.Vote(shop.caller("user:mei"), "approve", 1)

    shop.do("user:mei", lambda t: [Decide(each["id"], vote)(t) for each in waiting])

    assert findings(shop) == []
    assert shop.read(promotion_evidence, Window())[0]["reviews"] == 12


def test_a_region_sees_only_findings_that_lie_within_it(shop):
    shop.apply(regions.POLICY)
    for user, places in (("ann", ["east"] * 3), ("bob", ["east", "north", "east"])):
        for n, region in enumerate(places):
            regions.refund(shop, region, f"{user}{n}", 499, on_behalf_of=user)

    mixed, eastern = findings(shop)

    assert findings(shop, by="user:edith") == [eastern]
    with pytest.raises(NotFound):
        shop.ask(get_finding, mixed["id"], by="user:edith")
    with pytest.raises(Forbidden):
        findings(shop, by="user:eve")
    with pytest.raises(Forbidden, match="Only a person"):
        close(shop, eastern, by="agent:east-bot")


def test_a_second_look_and_a_rebuild_change_nothing(shop):
    probe(shop)
    close(shop, findings(shop)[0])
    before = derived_tables(shop.site)
    with following.connected(shop.service, atomic=True) as connection:
        cursors.move(connection, shop.site.tenant, cursors.FINDINGS, 0)

    assert findings(shop) == []
    shop.site.cli("rebuild")
    assert derived_tables(shop.site) == before


def test_a_server_finds_unasked_and_people_close_by_route_page_or_command(sqlite_tenant):
    site, audrey = sqlite_tenant, sqlite_tenant.client("user:audrey")
    site.apply(POLICY)
    bot = site.client("agent:other")
    for order in "ABC":
        action = bot.propose("refund_order", {"order_id": order, "amount": 49}, claim=True)
        bot.report(action, result={"paid": "<b>4990"})
    wait_until(lambda: len(audrey.all("/v1/events", type="finding.raised")) == 3)
    third, second, first = audrey.all("/v1/findings", limit=2)

    assert audrey.post(f"/v1/findings/{first['id']}/close", comment=" ").http == 422
    assert audrey.post(f"/v1/findings/{first['id']}/close", comment="a")["status"] == "closed"
    person = Session(site, "audrey")
    page = person.get("/findings", id=second["id"])
    assert "result.paid <b>4990" in words(page)
    person.post("/findings/close", **hidden_fields(page), comment="b")
    person.http.close()
    site.cli("findings", "close", third["id"], "--comment", "c")

    closed = json.loads(site.cli("findings", "--status", "closed", "--json").stdout)
    assert [each["comment"] for each in closed] == ["c", "b", "a"]
