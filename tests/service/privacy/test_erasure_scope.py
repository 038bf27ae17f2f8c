"""What an erasure takes and leaves, and what a legal hold covers."""

import pytest

from authz import assess
from foureyes.errors import Conflict, NotFound
from foureyes.service.actions.queries import all_events
from foureyes.service.inputs import HoldInput
from foureyes.service.oversight.changes import propose_erasure
from foureyes.service.privacy.dry_run import Target, dry_run
from foureyes.service.privacy.erasure import ErasureInput
from foureyes.service.privacy.legal_holds import LegalHoldInput, lift_legal_hold, list_legal_holds
from foureyes.service.rollout.holds import place_hold
from projections.filters import EventFilter
from tests.service.privacy.test_erasure import hold, retained
from tests.support.site import POLICY

BATCHES = POLICY.replace("tools:", "tools:\n  ship: {risk: low, business_id: args.orders}")


def kept(story, *words):
    """Those of the words that some payload still holds."""
    payloads = str([event["payload"] for event in story.events()])
    return [word for word in words if word in payloads]


def left(plan):
    return {each["kind"]: [part["request_id"] for part in each["parts"]] for each in plan["leaves"]}


def serve(story, user, order, request_id="nightly"):
    """A message, a look-up with no business id, and a read of the order."""
    story.note(request_id, "intent", f"{user}-said", on_behalf_of=user)
    story.run("get_order", {"email": f"{user}-found"}, request_id, on_behalf_of=user)
    story.run("get_order", {"order_id": order}, request_id, f"{user}-read", on_behalf_of=user)
    return [f"{user}-said", f"{user}-found", f"{user}-read"]


def proposed(story, **target):
    wanted = ErasureInput(reason="Ticket 12", **target)
    return story.do("user:ada", lambda transaction: propose_erasure(transaction, wanted))


@pytest.mark.parametrize("target", [{"user": "kim"}, {"business_id": "K1"}], ids=str)
def test_the_other_customers_of_a_nightly_request_keep_everything(story, target):
    story.note("nightly", "intent", "for-all")
    lee, kim, max_ = (serve(story, *each) for each in (("lee", "L1"), ("kim", "K1"), ("max", "M1")))

    done = story.erase(**target)

    assert kept(story, *kim, *lee, *max_, "for-all") == [*lee, *max_, "for-all"]
    assert left(done) == {"unnamed": ["nightly"], "other_users": ["nightly"]}
    assert not story.events(business_id="L1", type="payload.erased")

    story.erase(**target, include=["unnamed"])
    assert kept(story, *lee, *max_, "for-all") == [*lee, *max_] and story.verify()["ok"]


def test_another_agents_guest_in_a_shared_request_id_is_left_and_offered(story):
    kim = serve(story, "kim", "K1", "1")
    story.propose("get_order", {"email": "guest-found"}, "1", agent="agent:other")

    assert left(story.erase(user="kim")) == {"unnamed": ["1"]}
    assert kept(story, *kim, "guest-found") == ["guest-found"]
    story.erase(user="kim", include=["unnamed"])
    assert kept(story, "guest-found") == []


def test_a_request_of_several_customers_goes_only_when_told(story):
    words = serve(story, "kim", "K1") + serve(story, "lee", "L1")

    with pytest.raises(Conflict, match="serves several end users"):
        story.erase(request_id="nightly")
    assert kept(story, *words) == words

    story.erase(request_id="nightly", include=["other_users"])
    assert kept(story, *words) == []


def test_a_hold_on_one_customer_of_a_request_does_not_block_anothers_erasure(story):
    kim, lee = serve(story, "kim", "K1"), serve(story, "lee", "L1")
    hold(story, "kim")

    story.erase(user="lee")

    assert kept(story, *kim, *lee) == kim


@pytest.mark.parametrize("staff", ["sam", None])
def test_what_staff_did_with_a_customers_order_is_listed_offered_and_held(story, staff):
    own = serve(story, "kim", "K1", "chat")
    story.note("desk", "intent", "staff-said", on_behalf_of=staff)
    refund = story.run("add_tag", {"a": "staff-did"}, "desk", business_id="K1", on_behalf_of=staff)
    words = [*own, "staff-said", "staff-did"]

    hold(story, "kim")
    with pytest.raises(Conflict, match="kim is under a legal hold"):
        story.erase(request_id="desk")
    story.site.clock.skip(days=40)
    assert retained(story, 30) and kept(story, *words) == words
    story.site.write(lambda transaction: lift_legal_hold(transaction, "kim"))

    done = story.erase(user="kim")
    [related] = done["leaves"]
    assert [part["request_id"] for part in done["takes"]] == ["chat"]
    assert (related["kind"], related["offered"]) == ("related", True)
    assert related["parts"][0]["action_ids"] == [refund["id"]]
    assert kept(story, *words) == ["staff-said", "staff-did"]

    assert story.erase(user="kim", include=["related"])["leaves"] == []
    assert kept(story, *words) == []


@pytest.mark.parametrize("staff", ["sam", None])
def test_a_staff_request_for_several_customers_keeps_what_may_be_anothers(story, staff):
    serve(story, "kim", "K1", "chat")
    story.run("get_order", {"email": "lee-found"}, "desk", on_behalf_of=staff)
    for order in ("K1", "L1"):
        story.run("add_tag", {"a": f"on-{order}"}, "desk", business_id=order, on_behalf_of=staff)

    done = story.erase(user="kim", include=["related"])

    assert kept(story, "on-K1", "on-L1", "lee-found") == ["on-L1", "lee-found"]
    assert left(done) == {"unnamed": ["desk"], "other_ids": ["desk"]}


SPELLINGS = [
    ("business_id", "K1", "k1 "),
    ("business_id", "K1", "\uff2b\u200b1"),
    ("request_id", "chat", "Chat"),
    ("user", "kim", "Kim"),
]


def said(story, field, spelling, text):
    ids = {"request_id": text, {"user": "on_behalf_of"}.get(field, field): spelling}
    story.note(ids.pop("request_id"), "message", text, **ids)


@pytest.mark.parametrize(("field", "given", "other"), SPELLINGS)
def test_another_spelling_is_named_and_taken_only_when_told(story, field, given, other):
    said(story, field, other, "as-other")
    with pytest.raises(Conflict, match="Nothing is spelt"):
        story.erase(**{field: given})
    said(story, field, given, "as-given")

    assert story.erase(**{field: given})["spellings"] == [other]
    assert kept(story, "as-given", "as-other") == ["as-other"]

    story.erase(**{field: given}, include=["spellings"])
    assert kept(story, "as-other") == []


@pytest.mark.parametrize(("field", "given", "other"), SPELLINGS)
def test_a_legal_hold_covers_every_spelling_and_is_lifted_by_its_own(story, field, given, other):
    said(story, field, other, "as-other")
    hold(story, given)
    story.site.clock.skip(days=40)

    with pytest.raises(Conflict, match="legal hold"):
        story.erase(**{field: other})
    with pytest.raises(NotFound, match=f"Did you mean '{given}'"):
        story.site.write(lambda transaction: lift_legal_hold(transaction, other))
    assert retained(story, 30) and kept(story, "as-other")


def test_a_legal_holds_reason_is_masked_and_can_be_erased(story):
    hold(story, "B2", "Asked by kim@example.com, of Kim Li")
    [view] = story.ask(list_legal_holds)
    assert view["reason"] == "Asked by [address], of Kim Li"

    story.erase(business_id=view["reason_id"])

    assert story.ask(list_legal_holds) == [view | {"reason": None}]
    assert b"Kim Li" not in story.export() and story.verify()["ok"]


def test_no_address_stays_in_other_text_that_outlasts_an_erasure(story):
    wanted = HoldInput(cap="stopped", reason="It wrote to kim@example.com")
    story.site.write(lambda transaction: place_hold(transaction, wanted))

    story.vote("user:alan", proposed(story, business_id="A1"), comment="kim@example.com agrees")

    assert kept(story, "kim@example.com", "[address] agrees") == ["[address] agrees"]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("客户kim.li+a@example.com.cn要求删除", "客户[address]要求删除"),
        ("<josé\uff20exämple.de>, 用户@例子.中国", "<[address]>, [address]"),
        ("5 @ 3.50, @kim", "5 @ 3.50, @kim"),
    ],
)
def test_only_the_address_is_masked(typed, stored):
    assert LegalHoldInput(id="A1", reason=typed).reason == stored


def test_only_admins_and_auditors_are_told_an_erasures_reason(story):
    story.erase(business_id="A1")

    def reason(principal):
        with story.service.read(story.caller(principal)) as reader:
            first = next(all_events(reader, EventFilter(action_id=story.refund["id"])))
        return first["erasure"]["reason"]

    assert (reason("user:audrey"), reason("user:mei")) == ("Ticket 12", None)


@pytest.mark.parametrize("as_0_1_0_stored_it", [False, True])
def test_each_of_a_calls_100_orders_finds_it(story, monkeypatch, as_0_1_0_stored_it):
    story.site.apply(BATCHES)
    orders, distinct = [f"N{number}" for number in range(100)], assess._distinct
    with monkeypatch.context() as patch:
        if as_0_1_0_stored_it:
            patch.setattr(assess, "_distinct", lambda *given: distinct(*given)[:64])
        action = story.run("ship", {"orders": orders, "to": "addresses"}, "nightly")
    story.note("nightly", "step", "of-another", business_id="N5")
    assert len(action["related_ids"]) == (64 if as_0_1_0_stored_it else 99)

    for order in ("N0", "N64", "N65", "N99"):
        assert story.ask(dry_run, Target(business_id=order))["actions"] == 1
    hold(story, "n98")
    with pytest.raises(Conflict, match="legal hold"):
        story.erase(business_id="N99")
    story.site.write(lambda transaction: lift_legal_hold(transaction, "n98"))
    story.erase(business_id="N99")

    assert kept(story, "addresses", "of-another") == ["of-another"]
    assert story.events(business_id="N64", type="payload.erased") and story.verify()["ok"]


@pytest.mark.parametrize("news", ["a refund", "a message"])
def test_a_vote_is_refused_if_more_would_go_than_was_shown(story, news):
    words = serve(story, "kim", "K1", "chat")
    change = proposed(story, user="kim")
    if news == "a refund":
        story.propose("refund_order", {"order_id": "K1", "amount": 5}, "later", on_behalf_of="kim")
    else:
        story.note("chat", "message", "One more thing")

    with pytest.raises(Conflict, match="changed since the dry run") as refused:
        story.vote("user:alan", change)

    shown = refused.value.extra["action"]
    assert (shown["status"], shown["revision"]) == ("pending", 2)
    assert shown["facts"] == story.ask(dry_run, Target(user="kim")) != change["facts"]
    assert kept(story, *words) == words and not story.events(type="action.cancelled")
    with pytest.raises(Conflict, match="at revision 2"):
        story.vote("user:alan", change)

    done = story.vote("user:alan", shown)
    assert done["result"] == shown["facts"] | {"id": done["result"]["id"]}
    assert kept(story, *words) == [] and story.verify()["ok"]


def test_another_customers_news_does_not_hold_up_an_erasure(story):
    serve(story, "kim", "K1")
    change = proposed(story, user="kim")
    lee = serve(story, "lee", "L1")

    assert story.vote("user:alan", change)["status"] == "succeeded"
    assert kept(story, *lee) == lee


@pytest.mark.parametrize("names", [{"business_id": "1001"}, {"related_ids": ["1001"]}], ids=str)
def test_another_customers_call_that_has_the_users_name_as_an_id_is_only_offered(story, names):
    story.run("add_tag", {"a": "own"}, "mine", business_id="1001", on_behalf_of="1001")
    story.run("add_tag", {"a": "for-nobody"}, "job", business_id="1001")
    story.propose("unlock_account", {"a": "their-call"}, "theirs", on_behalf_of="2002", **names)
    story.note("theirs", "step", "their-step", **names)
    theirs = ["their-call", "their-step"]

    done = story.erase(user="1001")

    assert (kept(story, "for-nobody", *theirs), done["to_cancel"]) == (theirs, 0)
    assert left(done) == {"related": ["theirs"]} and done["leaves"][0]["offered"]
    story.erase(user="1001", include=["related"])
    assert kept(story, *theirs) == []


@pytest.mark.parametrize("source", ["result.ids", "result.ids.map(i, i)", "args.ids.map(i, i)"])
def test_ids_past_the_cap_or_the_budget_still_find_their_action(story, source):
    story.site.apply(
        POLICY.replace("tools:", f"tools:\n  ship: {{risk: low, related_ids: ['{source}']}}")
    )
    ids = {"ids": [f"S{n}" for n in range(4000)]}
    if source.startswith("result"):
        action = story.run("ship", {"a": "shipped"}, result=ids)
    else:
        action = story.propose("ship", {"a": "shipped"} | ids)

    assert len(action["related_ids"]) <= 1000
    story.erase(business_id="S3999")
    assert kept(story, "shipped") == [] and story.verify()["ok"]
