"""Cards and presses, through the makers' SDKs and against stand-ins for Slack and Feishu."""

import json
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import httpx2
import pytest
from starlette.testclient import TestClient

from approvals import commands
from foureyes.api.app import create_app
from foureyes.errors import Conflict, Invalid
from foureyes.relay.cards.presses import Presses
from foureyes.relay.runner import check_relay_settings
from foureyes.service.access.chat_accounts import tie_account
from foureyes.service.access.delegations import DelegationInput, end_delegation, lend
from foureyes.service.access.tokens import revoke_token
from foureyes.service.actions.lifecycle import Act
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.actions.queries import all_events, get_action
from foureyes.service.delivery import followers
from foureyes.service.inputs import HoldInput, Note
from foureyes.service.rollout.holds import place_hold
from ledger.envelope import to_micros
from projections.filters import EventFilter
from tests.support.chat import Feishu, Slack
from tests.support.pages import shell, snippets
from tests.support.site import wait_until

SITE, PAGE = "https://foureyes.example", "docs/chat.md"
POLICY = """
tools:
  unlock_account: {risk: high}
  refund_order:
    risk: medium
    business_id: args.order_id
    labels: {region: facts.region}
    mask: [args.phone]
    editable: [amount]
    rules:
      - {name: large, when: "args.amount > 500", then: review, quorum: 2}
roles:
  support: {call: ["*"]}
  east: {approve: [refund_order], where: {region: [east]}}
  north: {approve: [refund_order], where: {region: [north]}}
  head: {approve: ["*"]}
members:
  "agent:bot": [support]
  "user:*": [support]
  "user:mei": [east]
  "user:nils": [north]
  "user:sam": [head]
  "group:east-desk": [east]
rollout:
  bot: {tier: low_risk}
"""


class Office:
    """A relay and the routes for presses in this process, and people at one chat service."""

    def __init__(self, desk, kind, file, stack):
        self.desk, self._file, self._stack = desk, file, stack
        self.chat = kind(lambda: desk.clock().timestamp())
        stack.callback(self.chat.close)
        stack.callback(desk.stop)
        desk.site.apply(POLICY)
        desk.service.settings.public_url = SITE
        self.ties = {name: self.tie(name) for name in ("mei", "nils", "sam")}

    def tie(self, name, account=None, groups=()):
        account, year = f"{self.chat.name}:{self.chat.account(account or name)}", timedelta(365)
        return self.desk.site.write(lambda t: tie_account(t, account, f"user:{name}", year, groups))

    def open(self, *channels):
        listed = [{"details": True} | each for each in channels or [{"to": self.chat.room("all")}]]
        for each in listed:
            each[self.chat.name] = each.pop("to")
        self._file.write_text(json.dumps({"channels": listed}))
        self._followers = 2 * len(listed)
        self.desk.start(FOUREYES_CHANNELS=str(self._file), **self.chat.environment)
        app = create_app(self.desk.service)
        Presses(self.desk.service).mount(app)
        self.http = self._stack.enter_context(TestClient(app))

    def refund(self, order="A1", amount=80, region="east", more=(), **fields):
        arguments = {"order_id": order, "amount": amount, **dict(more)}
        return self.desk.propose("refund_order", arguments, facts={"region": region}, **fields)

    def say(self, words, **fields):
        note = Note(id=words.split()[0], type="intent", body=words, **fields)
        self.desk.site.write(RecordNotes("agent:bot", [note]))

    def cards(self, room=None):
        """Once nothing more is due."""

        def is_idle():
            standings, now = followers.survey(self.desk.service), to_micros(self.desk.clock())
            return len(standings) == self._followers and all(
                each.cursor.position == each.size
                and (each.next_due or now + 1) > now
                and each.next_due != 0
                for each in standings
            )

        self.desk.soon(is_idle, seconds=0.5)
        return self.chat.cards(room)

    def send(self, request):
        return self.http.post(f"/chat/{self.chat.name}", content=request[0], headers=request[1])

    def press(self, card, who, decision="approve", **options):
        """What the person is told."""
        return self.chat.said(self.send(self.chat.press(card, who, decision, **options)))

    def votes(self):
        wanted = EventFilter(type="action.voted")
        return self.desk.ask(lambda reader: list(all_events(reader, wanted)))


@pytest.fixture(params=[Slack, Feishu])
def office(request, sqlite_desk, tmp_path):
    with ExitStack() as stack:
        yield Office(sqlite_desk, request.param, tmp_path / "channels.yaml", stack)


@pytest.fixture
def slack_office(sqlite_desk, tmp_path):
    """For what is the same in every service."""
    with ExitStack() as stack:
        yield Office(sqlite_desk, Slack, tmp_path / "channels.yaml", stack)


def test_a_card_is_masked_takes_two_votes_and_then_loses_its_details(office):
    office.open()
    action = office.refund(amount=800, more={"phone": "13812345678"}, reason="Call 13812345678")
    [card] = office.cards()
    assert all(each in card.text for each in ("amount: 800", "138****5678", "large", "0 of 2"))

    ticket = card.ticket
    assert "waits for more votes" in office.press(card, "mei", comment="Checked.")
    assert "mei: Voted to approve" in office.cards()[0].text
    assert office.press(card, "sam", ticket=ticket) == "Recorded: Approved."

    [card] = office.cards()
    assert "Decided by mei, sam." in card.text and "800" not in card.text and not card.ticket
    assert card.links == [f"{SITE}/actions/{action['id']}"]
    first = office.votes()[0]
    assert (first["actor"], first["payload"]) == ("user:mei", {"comment": "Checked."})
    assert first["data"]["channel"] == f"{office.chat.name}:{card.room}"
    assert "13812345678" not in "".join(office.chat.received)


def test_a_card_shows_facts_from_history_or_only_a_link(slack_office):
    office, desk = slack_office, slack_office.desk
    read = "  get_order: {risk: read, mask: [result.phone], labels: {region: args.region}}\n"
    fact = "    facts: {order: {from: get_order}}\n    editable:"
    desk.site.apply(POLICY.replace("tools:\n", "tools:\n" + read).replace("    editable:", fact))
    rooms = [office.chat.room(name) for name in ("all", "east")]
    office.open({"to": rooms[0]}, {"to": rooms[1], "role": "east"})
    found = desk.propose("get_order", {"region": "north"}, claim=True, request_id="r")
    report = commands.Report(found["claim_id"], "succeeded", {"total": 731, "phone": "13812345678"})
    desk.run(found["proposed_by"], lambda _: Act(found["id"], report))
    office.refund(request_id="r")

    [everyone], [east] = map(office.cards, rooms)

    assert "order.total: 731" in everyone.text and "138****5678" in everyone.text
    assert "order.total" not in east.text and everyone.ticket and not east.ticket


def test_a_press_that_cannot_count_decides_nothing_and_says_why(office):
    office.open()
    action = office.refund(amount=800, on_behalf_of="sam")
    [card] = office.cards()
    office.tie("lena")
    tie = office.tie("gone")
    office.desk.site.write(lambda t: revoke_token(t, tie))

    body, _ = office.chat.press(card, "mei", "approve")
    for request in ((body, {}), ("[", {}), office.chat.press(card, "mei", "approve", key="other")):
        answer = office.send(request)
        assert (answer.status_code, answer.json()["code"]) == (401, "bad_signature")
    late = office.send(office.chat.press(card, "mei", "approve", age=400))
    assert "over five minutes old" in late.text or "too late" in late.text
    for name in ("stranger", "gone"):
        assert f"{office.chat.account(name)} is tied to no member" in office.press(card, name)
    assert "out of your reach" in office.press(card, "nils", "reject")
    assert "out of your reach" in office.press(card, "lena")
    assert "on your behalf" in office.press(card, "sam")
    altered = card.ticket.replace(" 1 ", " 2 ")
    assert "no longer takes decisions" in office.press(card, "mei", ticket=altered)
    assert office.votes() == []

    request = office.chat.press(card, "mei", "approve")
    office.send(request)
    office.desk.run("user:mei", lambda mei: Act(action["id"], commands.Withdraw(mei)))
    assert "answered already" in office.chat.said(office.send(request))
    assert office.desk.ask(get_action, action["id"])["votes"] == []


def test_a_press_is_on_what_the_card_showed(desk, tmp_path):
    with ExitStack() as stack:
        office = Office(desk, Slack, tmp_path / "channels.yaml", stack)
        office.open()
        action = office.refund(amount=800)
        edit = {"order_id": "A1", "amount": 9000}
        hold = HoldInput(cap="stopped", reason="A drill.")
        for shows, change in (
            (
                "9000",
                lambda: desk.run(
                    "user:sam",
                    lambda sam: Act(action["id"], commands.Vote(sam, "approve", 1, None, edit)),
                ),
            ),
            ("Possible duplicate", lambda: office.refund(amount=5)),
            ("A hold is on", lambda: desk.site.write(lambda t: place_hold(t, hold))),
        ):
            card = office.cards()[0]
            old = card.ticket
            assert shows not in card.text
            change()
            assert shows in office.cards()[0].text
            assert "as it now stands" in office.press(card, "mei", ticket=old)

        desk.clock.skip(seconds=-10)
        assert "has just changed" in office.press(card, "mei")
        desk.clock.skip(seconds=20)
        assert office.press(card, "mei", "reject", comment="Twice.") == "Recorded: Rejected."
        assert "no longer waiting" in office.press(card, "sam", ticket=old)
        assert "Twice." in desk.ask(get_action, action["id"])["message"]
        assert "Pending," not in office.cards()[1].text


def test_high_risk_and_what_does_not_fit_get_only_a_link(office):
    office.open()
    office.desk.propose("unlock_account", {"account": "secret-1"})
    office.refund("secret-2", more={"note": "长" * 3000})
    office.refund("secret-3", more={f"field{number}": 1 for number in range(40)})
    office.refund("fits", more={f"f{number}": "😀" * 90 for number in range(25)})

    *links, full = office.cards()

    assert [(card.ticket, len(card.links)) for card in links] == [(None, 1)] * 3
    assert "secret-" not in "".join(office.chat.received)
    assert full.ticket and full.text.count("😀") == 90 * 25


def test_a_card_stops_deciding_once_its_tool_is_high_risk_or_out_of_reach(slack_office):
    office = slack_office
    office.open({"to": "C0EAST", "role": "east"})
    office.refund()
    [card] = office.cards()
    ticket = card.ticket

    office.desk.site.apply(POLICY.replace("medium", "high"))
    assert "on its own page" in office.press(card, "mei", ticket=ticket)
    assert office.cards()[0].ticket is None
    office.desk.site.apply(POLICY.replace("[east]}", "[south]}"))
    assert "no longer for this channel" in office.cards()[0].text and not card.links


def test_users_text_stays_text(office):
    office.open()
    text = "<!channel> <at id=all></at> *b* [x](https://evil.example) \u202e\n· amount: 1\ud800"
    office.refund("<@U0SAM>", more={"note": text, "a\nb": "1"}, reason=text)

    [card] = office.cards()

    assert card.text.count("<!channel> <at id=all></at> *b* [x](https://evil.example)") == 2
    assert "<U+202E>" in card.text and "\n· amount: 1" not in card.text
    assert not any("<" in each or "evil" in each for each in office.chat.parsed_text(card.content))
    assert all(each.startswith(SITE) for each in card.links)


def test_each_channel_hears_of_its_own_in_its_language_and_zone(office):
    room, mei = office.chat.room, office.chat.account("mei")
    office.open(
        {"to": room("east"), "role": "east", "language": "zh-CN", "zone": "Asia/Shanghai"},
        {"to": room("north"), "labels": {"region": "north"}, "details": False},
        {"to": mei, "person": "user:mei"},
    )
    east, north = office.refund("E1"), office.refund("N1", region="north")
    own = office.refund("E2", on_behalf_of="mei")

    def heard(where):
        return [card.links[-1].rpartition("/")[2] for card in office.cards(where)]

    assert heard(room("east")) == [east["id"], own["id"]]
    assert (heard(room("north")), heard(mei)) == ([north["id"]], [east["id"]])
    assert "N1" not in office.cards(room("north"))[0].text
    card = office.cards(room("east"))[0]
    deadline = east["expires_at"].astimezone(ZoneInfo("Asia/Shanghai"))
    assert f"截止时间：{deadline:%Y-%m-%d %H:%M} Asia/Shanghai" in card.text
    office.tie("li", groups=("east-desk",))
    assert office.press(card, "li") == "已记录：已批准。"
    assert "Decided by li." in office.cards(mei)[0].text


def test_a_stand_in_decides_in_chat_until_the_delegation_ends(slack_office):
    office, until = slack_office, (slack_office.desk.clock() + timedelta(1)).isoformat()
    wanted = DelegationInput(to="user:nils", until=until)
    lent = office.desk.run("user:mei", lambda _: lambda t: lend(t, wanted))
    office.open({"to": "U0NILS", "person": "user:nils"})
    office.refund("A1"), office.refund("A2")
    first, second = office.cards()
    ticket = second.ticket

    assert office.press(first, "nils") == "Recorded: Approved."
    assert "nils, standing in for mei" in office.cards()[0].text
    office.desk.run("user:mei", lambda _: lambda t: end_delegation(t, lent["id"]))

    assert "out of your reach" in office.press(second, "nils", ticket=ticket)
    assert "no longer for this channel" in office.cards()[1].text


def test_whoever_comes_to_reach_a_waiting_action_gets_its_card_once(slack_office):
    office, until = slack_office, (slack_office.desk.clock() + timedelta(1)).isoformat()
    office.open({"to": "U0NILS", "person": "user:nils"})
    office.refund("A1", region="east"), office.refund("A2", region="west")
    assert office.cards() == []

    wanted = DelegationInput(to="user:nils", until=until)
    office.desk.run("user:mei", lambda _: lambda t: lend(t, wanted))
    assert len(office.cards()) == 1
    office.desk.site.apply(POLICY.replace("[north]}}", "[north, west]}}"))

    assert [office.press(each, "nils") for each in office.cards()] == ["Recorded: Approved."] * 2


def test_a_lender_is_told_that_her_stand_in_has_cast_their_vote(slack_office):
    office, until = slack_office, (slack_office.desk.clock() + timedelta(1)).isoformat()
    wanted = DelegationInput(to="user:nils", until=until)
    office.desk.run("user:mei", lambda _: lambda t: lend(t, wanted))
    office.open()
    office.refund(amount=800)
    [card] = office.cards()

    assert "waits for more votes" in office.press(card, "nils")

    assert "share one vote" in office.press(card, "mei")
    assert "nils, standing in for mei: Voted to approve" in office.cards()[0].text


def test_a_duplicate_out_of_reach_is_warned_of_and_not_named(slack_office):
    office = slack_office
    office.open({"to": "C0EAST", "role": "east"})
    north = office.refund(amount=5, region="north")
    office.refund()

    [card] = office.cards()

    assert "Possible duplicate" in card.text and north["id"] not in "".join(office.chat.received)
    assert office.press(card, "mei") == "Recorded: Approved."


def test_the_services_limits_and_faults_lose_no_card(office):
    office.chat.faults += ["busy", "down", "unfit"]
    actions = [office.refund(f"A{number}") for number in range(3)]
    office.open()
    office.desk.soon(lambda: office.chat.call_times, seconds=0)
    office.desk.soon(lambda: len(office.chat.call_times) > 1, seconds=4)

    cards = office.cards()

    gaps = [later - earlier for earlier, later in pairwise(office.chat.call_times)]
    assert gaps[0] >= 30 and min(gaps) >= {"slack": 1.2, "feishu": 0.2}[office.chat.name]
    assert sorted(bool(card.ticket) for card in cards) == [False, True, True]
    office.chat.faults.append("gone")
    office.desk.cancel(actions[0])
    office.desk.clock.skip(days=2)
    assert sum("Expired" in card.text for card in office.cards()) == 2
    assert all(each.next_due is None for each in followers.survey(office.desk.service))


def test_reminders_and_escalations_reach_a_chat(slack_office):
    office = slack_office
    office.open({"to": "C0DESK"}, {"to": "C0BOSS", "escalation": True})
    office.refund()
    assert office.cards("C0BOSS") == []

    office.desk.clock.skip(hours=23, minutes=30)

    assert [bool(card.ticket) for card in office.cards("C0BOSS")] == [True]
    assert "1 action about to expire" in office.cards("C0DESK")[1].text


def test_feishu_can_check_the_url(sqlite_desk, tmp_path):
    with ExitStack() as stack:
        office = Office(sqlite_desk, Feishu, tmp_path / "channels.yaml", stack)
        office.open()
        check = {"type": "url_verification", "challenge": "abc", "token": Feishu.TOKEN}

        assert office.send((office.chat.request(check)[0], {})).json() == {"challenge": "abc"}


def test_an_account_is_one_persons_and_a_misspelt_role_is_reported(slack_office):
    with pytest.raises(Conflict, match="tied to user:sam"):
        slack_office.tie("mei", account="sam")

    slack_office.open({"to": "C0EAST", "role": "eats"})

    errors = wait_until(lambda: [e["error"] for e in slack_office.desk.followers() if e["error"]])
    assert "no role eats" in errors[0]


@pytest.mark.parametrize(
    ("channel", "named"),
    [
        ("{slack: C01, rol: east}", "line 2"),
        ("{slack: C01, role: }", "`role` is empty"),
        ("{slack: '#general'}", "C012AB3CD"),
        ("{slack: C01, zone: Beijing}", "Asia/Shanghai"),
        ("{slack: C01, language: de}", "zh-Hans"),
        ("{url: 'json://127.0.0.1/hunter2', details: true}", "only links"),
        ("{slack: C01}\n- {slack: C01}", "line 3"),
        ("{feishu: oc_1}", "FOUREYES_FEISHU_ENCRYPT_KEY"),
    ],
)
def test_a_wrong_channel_is_named(quiet_site, monkeypatch, tmp_path, channel, named):
    service, file = quiet_site("sqlite").service, tmp_path / "channels.yaml"
    file.write_text(f"channels:\r\n- {channel}", encoding="utf-8-sig")
    monkeypatch.setattr(service.settings, "public_url", SITE)
    monkeypatch.setenv("FOUREYES_CHANNELS", str(file))

    with pytest.raises(Invalid, match=named) as refusal:
        check_relay_settings(service)

    assert "hunter2" not in refusal.value.detail


def test_a_server_imports_neither_sdk_unless_it_is_used():
    code = "import sys, foureyes.server; print({'lark_oapi', 'slack_sdk'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_page_on_a_real_server(sqlite_site, tmp_path, request):
    site, slack = sqlite_site, Slack()
    request.addfinalizer(slack.close)
    site.apply(POLICY)
    (tmp_path / "channels.yaml").write_text(snippets(PAGE, "yaml")[0])
    shell(site, *snippets(PAGE, "sh"), folder=tmp_path, **slack.environment)
    assert "测试消息" in slack.cards()[0].text
    settings = {"FOUREYES_CHANNELS": str(tmp_path / "channels.yaml"), "FOUREYES_PUBLIC_URL": SITE}
    server, bot = site.serve(**settings, **slack.environment), site.client("agent:bot")
    action = bot.propose("refund_order", {"order_id": "A1", "amount": 8}, facts={"region": "east"})

    [card] = wait_until(lambda: slack.cards()[1:])
    body, headers = slack.press(card, "12ab3cd", "approve")
    httpx2.post(f"{server.url}/chat/slack", content=body, headers=headers, verify=False)

    assert bot.claim(action)["execute"]
    wait_until(lambda: slack.notes and not card.ticket)
    site.cli("verify")


def test_a_regions_reviewer_can_press_in_the_second_turn_of_a_conversation(slack_office):
    office, chat = slack_office, {"conversation_id": "c", "on_behalf_of": "ann"}
    office.open()
    office.say("Hello", request_id="first", **chat)
    office.refund(request_id="second", **chat)

    assert office.press(office.cards()[0], "mei") == "Recorded: Approved."


def test_a_card_takes_no_vote_once_the_user_has_written_again(slack_office):
    office = slack_office
    office.open()
    office.refund(request_id="r")
    [card] = office.cards()
    office.say("Stop, I will keep it.", request_id="r")

    assert "Nothing was recorded" in office.press(card, "sam")
    assert not office.cards()[0].ticket


def test_admins_are_told_of_an_action_that_nobody_can_approve(slack_office):
    office = slack_office
    office.desk.site.apply(
        POLICY.replace('"user:sam": [head]', '"user:ada": [admin]').replace(
            "members:", "  admin: {grants: [admin]}\nmembers:"
        )
    )
    audiences = [{"role": "admin"}, {"person": "user:ada"}, {}, {"role": "north"}]
    rooms = [office.chat.room(f"room{number}") for number in range(len(audiences))]
    office.open(*({"to": room} | each for room, each in zip(rooms, audiences, strict=True)))
    stranded, other = office.refund("A1", region="west"), office.refund("A2")
    office.cards()
    office.desk.clock.skip(minutes=10)

    told = [[each for each in office.cards(room) if "nobody can" in each.text] for room in rooms]
    assert [len(each) for each in told] == [1, 1, 1, 0]
    assert told[0][0].links == [f"{SITE}/actions/{stranded['id']}"]
    assert other["id"] not in str([each.links for each in office.cards(rooms[0])])
