"""What people and agents are shown of a masked value, and what an edit does to it."""

from copy import copy

import pytest

from approvals import commands
from foureyes.service.actions import queries
from foureyes.service.actions.lifecycle import Act
from foureyes.service.actions.reveal import reveal
from foureyes.service.audit.verification import verify_database
from foureyes.service.masks import lookup
from tests.support.desk import Desk, codes
from tests.support.masked_shop import CARD, FACTS, ID_CARD, PASSWORD, PHONE, POLICY, REFUND, leaked


@pytest.fixture
def desk(site):
    site.apply(POLICY)
    yield Desk(site)
    assert verify_database(site.service, site.operator)["ok"]


def said(desk, **filters):
    return [event["payload"]["body"] for event in desk.events(type="message", **filters)]


def test_the_agent_gets_the_real_value_and_a_person_the_masked_one(desk):
    action = desk.propose("refund_order", REFUND, facts=FACTS, reason=f"{ID_CARD} asked")

    voted = desk.vote(action)
    claimed = desk.claim(action)
    report = commands.Report(claimed["claim_id"], "succeeded", {"card": CARD, "to": PHONE})
    done = desk.run("agent:bot", Act(action["id"], report))

    assert (done["arguments"], done["result"]["card"], done["masked"]) == (REFUND, CARD, False)
    assert voted["arguments"] == REFUND | {
        "id_card": "110****1234",
        "note": "call 138****5678 first",
    }
    assert voted["facts"] == {"order": {"phone": "138****5678", "region": "east"}}
    assert (voted["reason"], voted["masked"]) == ("110****1234 asked", True)
    assert desk.read(action)["result"] == {"card": "622****3445", "to": "138****5678"}


def test_rules_judge_the_real_value(desk):
    rule = f"      - {{name: barred, when: \"args.id_card == '{ID_CARD}'\", then: deny}}\n"
    desk.site.apply(POLICY.replace("    rules:\n", "    rules:\n" + rule))

    assert "rule" in codes(desk.propose("refund_order", REFUND))


def test_a_value_is_masked_in_every_turn_of_its_conversation_and_in_no_other(desk):
    for request_id, conversation_id, user in (
        ("earlier", "chat", "ann"),
        ("now", None, None),
        ("now", "chat", "raj"),
        ("elsewhere", "other", "ann"),
    ):
        about = {"request_id": request_id, "conversation_id": conversation_id, "on_behalf_of": user}
        desk.note("message", f"我的电话是{PHONE}。", **about)
    about = {"request_id": "now", "conversation_id": "chat", "on_behalf_of": "ann"}
    desk.propose("refund_order", REFUND, facts=FACTS, **about)

    assert [PHONE in each for each in said(desk)] == [False, False, True, True]
    assert said(desk, request_id="earlier") == ["我的电话是138****5678。"]


def test_a_value_is_masked_in_the_name_and_the_status_of_a_note(desk):
    desk.note("step", None, request_id="r", name=f"text {PHONE}", status=f"sent to {PHONE}")
    desk.propose("refund_order", REFUND, facts=FACTS, request_id="r")

    (step,) = desk.events(type="step")

    assert step["data"]["name"] == "text 138****5678"
    assert not leaked(step)


def test_credentials_are_masked_with_no_policy_and_wherever_they_recur(desk):
    desk.note("message", f"use {PASSWORD} please", request_id="r")
    login = desk.call("add_tag", {"db": {"Password": PASSWORD}, "max_tokens": 500}, request_id="r")
    later = desk.propose("unlock_account", {"command": f"login -p{PASSWORD}"}, request_id="r")

    assert desk.read(login)["arguments"] == {"db": {"Password": "****"}, "max_tokens": 500}
    assert desk.vote(later)["arguments"] == {"command": "login -p****"}
    assert said(desk) == ["use **** please"]


def test_a_field_that_is_only_named_like_a_credential_can_be_shown(desk):
    desk.site.apply(POLICY.replace("add_tag: {", "add_tag: {unmasked: [args.token], "))

    action = desk.call("add_tag", {"token": "USDC", "secret": "swordfish"})

    assert desk.read(action)["arguments"] == {"token": "USDC", "secret": "****"}


def test_a_mask_covers_the_past_and_what_it_covered_stays_masked_once_it_is_dropped(desk):
    masked = POLICY.replace("add_tag: {", "add_tag: {mask: [args.phone], ")
    before = desk.call("add_tag", {"phone": PHONE, "n": 1})
    desk.site.apply(masked)
    desk.site.apply(POLICY)
    after = desk.call("add_tag", {"phone": PHONE, "n": 2})

    assert [leaked(desk.read(each)) for each in (before, after)] == [[], [PHONE]]


def test_a_schemas_complaint_quotes_the_real_value_only_to_the_agent(desk):
    action = desk.propose("refund_order", REFUND | {"id_card": ID_CARD + "9"})

    assert ID_CARD in action["message"]
    assert '"110****2349" is longer' in desk.read(action)["message"]
    assert not leaked(
        [
            desk.read(action)["reasons"],
            [e["payload"].get("details") for e in desk.events(action_id=action["id"])],
        ]
    )


def test_an_edit_keeps_the_real_values(desk):
    action = desk.propose("refund_order", REFUND, facts=FACTS)
    edit = desk.read(action)["arguments"] | {"amount": 40, "note": "never call 138****5678"}

    assert desk.vote(action, arguments=edit)["arguments"] == edit

    real = REFUND | {"amount": 40, "note": f"never call {PHONE}"}
    assert desk.claim(action, real)["execute"]


def test_approving_the_masked_arguments_as_they_are_is_no_edit(desk):
    action = desk.propose("refund_order", REFUND, facts=FACTS)

    voted = desk.vote(action, arguments=desk.read(action)["arguments"])

    assert (voted["status"], voted["edited"]) == ("approved", False)


@pytest.mark.parametrize(
    ("change", "code"),
    [({"id_card": "110****1235"}, "masked_edit"), ({"note": "138****5678 " * 9}, "edit_denied")],
)
def test_a_refused_edit_changes_and_shows_nothing(desk, change, code):
    action = desk.propose("refund_order", REFUND, facts=FACTS)
    vote = commands.Vote(
        desk.caller("user:sam"), "approve", 1, None, desk.read(action)["arguments"] | change
    )

    with pytest.raises(Exception, match=r"\*\*\*\*") as refused:
        desk.service.write(vote.by, Act(action["id"], vote))

    assert refused.value.code == code
    assert not leaked([refused.value.detail, refused.value.extra])
    assert desk.read(action)["revision"] == 1


def test_a_reveal_needs_the_grant_and_is_recorded_with_its_reason(desk):
    action = desk.propose("refund_order", REFUND, facts=FACTS)

    def by(principal):
        return desk.run(principal, lambda t: reveal(t, action["id"], "The bank asked."))

    assert by("user:sam") == {"refused": "forbidden"}
    assert by("agent:bot") == {"refused": "not_a_person"}
    assert by("user:pia") == action

    [event] = desk.events(type="action.revealed")
    assert (event["actor"], event["action_id"]) == ("user:pia", action["id"])
    assert event["payload"] == {"reason": "The bank asked."}
    assert not leaked(desk.run("user:pia", lambda t: queries.get_action(t, action["id"])))


@pytest.mark.parametrize(
    ("fact", "path"),
    [
        ("{from: get_order}", "facts.order.phone"),
        ("{from: get_*, all: true}", "facts.order.result.phone"),
    ],
)
def test_a_mask_on_a_fact_from_history_covers_its_source(desk, fact, path):
    declared = f"    facts: {{order: {fact}}}\n    mask: [{path}, "
    desk.site.apply(
        POLICY.replace("    mask: [", declared).replace("facts.order.phone, res", "res")
    )
    look_up = desk.propose("get_order", {"order_id": "W1"}, claim=True, request_id="r")
    report = commands.Report(look_up["claim_id"], "succeeded", f'{{"phone": "{PHONE}"}}')
    desk.run("agent:bot", Act(look_up["id"], report))

    assert desk.read(look_up)["result"] == '{"phone":"138****5678"}'

    refund = desk.propose("refund_order", REFUND, request_id="r")

    assert refund["status"] == "pending"
    assert not leaked([desk.read(refund), desk.events(request_id="r")])


def test_a_vote_searches_no_request_that_is_known_to_hold_nothing_masked(desk, monkeypatch):
    desk.note("intent", "let me in", request_id="r")
    desk.call("add_tag", {"n": 1}, request_id="r")
    action = desk.propose("unlock_account", {}, request_id="r")
    monkeypatch.setattr(lookup, "find_sources", None)

    assert desk.vote(action)["status"] == "approved"


@pytest.mark.parametrize("way", ["result", "note", "conversation", "policy"])
@pytest.mark.parametrize("cache", ["kept", "lost", "behind"])
def test_a_votes_answer_is_masked_however_its_request_came_by_the_value(desk, way, cache):
    committer = desk.service._writer(desk.site.tenant).committer
    if cache == "behind":
        desk.note("step", "begin", request_id="r")
    with pytest.MonkeyPatch.context() as patch:
        if cache != "kept":
            other = copy(committer)
            other._kept = None
            patch.setattr(committer, "commit", other.commit)
        if way == "result":
            call = desk.propose("get_order", {}, claim=True, request_id="r")
            report = commands.Report(call["claim_id"], "succeeded", {"token": PASSWORD})
            desk.run("agent:bot", Act(call["id"], report))
        elif way == "note":
            desk.note("tool_call", {"arguments": {"password": PASSWORD}}, request_id="r")
        elif way == "conversation":
            desk.call("add_tag", {"token": PASSWORD}, request_id="q", conversation_id="c")
            desk.note("message", "again", request_id="r", conversation_id="c")
        else:
            desk.call("add_tag", {"pin": PASSWORD}, request_id="r")
            desk.site.apply(POLICY.replace("add_tag: {", "add_tag: {mask: [args.pin], "))
    if cache == "lost":
        committer._kept = None
    action = desk.propose("unlock_account", {"with": PASSWORD}, request_id="r")

    assert "****" in desk.vote(action)["arguments"]["with"]
