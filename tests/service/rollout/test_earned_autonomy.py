"""Autonomy belongs to the model and prompt that earned it, and spot checks can take it back."""

import uuid

import pytest

from authz.policy_reader import read_policy
from authz.yaml_document import BadDocument
from foureyes.service.actions.queries import list_queue
from foureyes.service.audit.stats import StatsFilter, Window, stats
from foureyes.service.rollout.holds import lift_hold, list_holds
from foureyes.service.rollout.promotion import Promotion, draft_promotion, promotion_evidence
from projections.filters import QueueFilter
from tests.dashboard.people import Session, path, words
from tests.support.site import POLICY

OLD, NEW = {"model": "m1", "prompt_version": "3"}, {"model": "m2", "prompt_version": "3"}


def rollout(entry):
    return POLICY.replace("bot: {tier: low_risk}", f"bot: {{{entry}}}")


def tag(shop, label=None, **fields):
    shop.seconds_to_read = 5
    return shop.propose("add_tag", {"label": label or uuid.uuid4().hex}, **fields)


def to_rate(shop):
    return shop.ask(list_queue, QueueFilter(status="suggested"), by="user:mei")["items"]


def test_any_other_model_or_prompt_or_none_is_supervised(shop):
    shop.apply(rollout("tier: low_risk, tested_with: {models: [m1], prompt_versions: [3]}"))

    assert shop.run(tag(shop, **OLD))["status"] == "succeeded"
    for other in (NEW, {"model": "m1", "prompt_version": "4"}, {"model": "m1"}, {}):
        action = tag(shop, **other)
        assert (action["status"], action["tier"]) == ("pending", "supervised")
        assert action["reasons"][0]["name"] == "tested_with"
    assert shop.propose("get_order", {"order_id": "A1"})["status"] == "approved"


def test_tested_with_raises_no_tier_and_binds_at_the_claim(shop):
    approved = tag(shop, **NEW)
    shop.apply(rollout("tier: low_risk, tested_with: {models: m1}"))
    assert shop.run(approved) is None
    assert shop.now(approved)["status"] == "pending"

    shop.apply(rollout("tier: read_only, tested_with: {models: m1}"))
    assert tag(shop, **NEW)["status"] == "suggested"


def test_evidence_is_split_and_the_draft_names_what_earned_it(any_shop):
    shop = any_shop
    shop.apply(rollout("tier: supervised"))
    for _ in range(35):
        shop.vote(tag(shop, **OLD))
    shop.vote(tag(shop, **NEW), "reject")
    tag(shop)

    found = {each["model"]: each for each in shop.read(promotion_evidence, Window())}
    versions = shop.read(stats, StatsFilter())["versions"]
    draft = shop.read(draft_promotion, Promotion(agent="bot", tool="add_tag", tier="low_risk"))
    shop.apply(draft["text"])

    assert [(model, each["reviews"]) for model, each in found.items()] == [
        (None, 0),
        ("m1", 35),
        ("m2", 1),
    ]
    assert [found[each]["verdict"]["code"] for each in ("m1", "m2")] == ["ready", "low_agreement"]
    assert [(each["model"], each["proposed"]) for each in versions] == [
        (None, 1),
        ("m1", 35),
        ("m2", 1),
    ]
    assert 'tested_with: {models: [m1], prompt_versions: ["3"]}' in draft["diff"]
    assert [tag(shop, **each)["status"] for each in (OLD, NEW)] == ["approved", "pending"]
    tiers = {each["model"]: each["tier"] for each in shop.read(promotion_evidence, Window())}
    assert tiers == {None: "supervised", "m1": "low_risk", "m2": "supervised"}


def test_a_stable_share_is_spot_checked(shop):
    shop.apply(rollout("tier: low_risk, spot_check: 25%"))

    def picked():
        return [
            tag(shop, f"t{n}", idempotency_key=f"k{n}", request_id=f"r{n}")["spot_check"]
            for n in range(80)
        ]

    assert 12 <= sum(first := picked()) <= 28
    assert picked() == first


def test_spot_checks_are_rated_afterwards_and_can_demote(any_shop):
    shop = any_shop
    shop.apply(rollout("tier: low_risk, spot_check: 100%"))
    shop.run(shop.propose("get_order", {"order_id": "A1"}))
    actions = [tag(shop) for _ in range(5)]
    assert (to_rate(shop), shop.vote(actions[0])) == ([], None)
    for action in actions:
        shop.run(action)
    assert len(to_rate(shop)) == 5

    for action, rating in zip(actions, ("approve", "reject", "reject", "reject"), strict=False):
        assert shop.read(list_holds) == []
        assert shop.vote(action, rating)["status"] == "succeeded"

    [hold], [evidence] = (
        shop.read(list_holds),
        shop.read(promotion_evidence, Window(tool="add_tag")),
    )
    assert "3 of the last 20 spot checks" in hold["reason"]
    assert (evidence["spot_checks_rated"], evidence["agreed"], evidence["outcomes"]) == (4, 1, 5)
    assert tag(shop)["status"] == "pending"
    shop.write(lambda transaction: lift_hold(transaction, hold["id"]))
    shop.vote(actions[4], "reject")
    assert (to_rate(shop), shop.read(list_holds)) == ([], [])


@pytest.mark.parametrize(
    "entry",
    ["spot_check: 0.02", "spot_check: 101%", "tested_with: {}", "tested_with: {models: []}"],
)
def test_a_doubtful_entry_is_refused(entry):
    with pytest.raises(BadDocument, match=entry.partition(":")[0]):
        read_policy(rollout(entry))


def test_the_pages_rate_a_spot_check_and_compare_two_versions(sqlite_tenant):
    site, bot = sqlite_tenant, sqlite_tenant.client("agent:bot")
    site.apply(rollout("tier: low_risk, spot_check: 100%"))
    for version in (OLD, NEW):
        action = bot.report(bot.propose("add_tag", version, claim=True, **version))
    mei, ada = Session(site, "mei"), Session(site, "ada")

    assert path(action) in mei.get("/", tab="suggested").text
    mei.vote(action, "reject", comment="wrong tag")

    compared = words(ada.get("/rollout/versions"))
    assert "bot: m1 · prompt 3 bot: m2 · prompt 3" in compared
    assert "Rejected 0 1 (100%)" in compared
    assert "mei 0 1 0%" in words(ada.get("/findings/reviewers"))
    assert site.cli("verify").returncode == 0
    mei.http.close()
    ada.http.close()
