"""No route, page, export, stream or command shows a person a masked value."""

import json
import subprocess
import sys

from tests.dashboard.people import Session, hidden_fields, path, words
from tests.support.masked_shop import (
    CARD,
    FACTS,
    ID_CARD,
    PASSWORD,
    PHONE,
    POLICY,
    REFUND,
    SECRETS,
    leaked,
)
from tests.support.messages import messages_to
from tests.support.pages import ROOT, shell, snippets
from tests.support.walk import telling, walk

ABOUT = {"request_id": "turn-2", "conversation_id": "chat-1", "on_behalf_of": "ann"}
EVERYTHING_BUT_REVEAL = '  "user:eve": [finance, admin]\n  "user:sam"'
FROM_HISTORY = """\
    facts: {wallet: {from: get_order}}
    grounded: [id_card, {path: note, then: review}]
"""
PAN = "4111111111111111"


def conversation(site):
    """Gives an action that waits. Each kind of payload around it holds a masked value."""
    policy = POLICY.replace('  "user:sam"', EVERYTHING_BUT_REVEAL)
    site.apply(policy.replace("    mask: [", f"{FROM_HISTORY}    mask: [facts.wallet.pan, "))
    bot, mei = site.client("agent:bot"), site.client("user:mei")
    notes = [
        {"type": "intent", "body": {"text": f"I am {ID_CARD}"}, "request_id": "turn-1"},
        {"type": "intent", "body": {"text": f"退到{CARD}，电话{PHONE}，密码{PASSWORD}"}},
        {"type": "model_call", "body": {"call": json.dumps({"phone": int(PHONE)})}},
        {"type": "tool_call", "name": "login", "body": {"arguments": {"password": PASSWORD}}},
    ]
    bot.post("/v1/events", events=[ABOUT | {"id": str(n)} | e for n, e in enumerate(notes)])
    bot.report(
        bot.propose("get_order", {"order_id": "W0"}, claim=True, **ABOUT),
        result={PHONE: CARD, "pan": PAN},
    )
    bot.propose("refund_order", REFUND | {"note": ID_CARD * 5}, **ABOUT)
    paid = bot.propose("refund_order", REFUND, facts=FACTS, **ABOUT)
    mei.vote(paid, comment=f"I rang {PHONE}")
    assert bot.report(bot.claim(paid), result={"card": CARD})["result"] == {"card": CARD}
    waiting = bot.propose(
        "refund_order", REFUND | {"amount": 900}, facts=FACTS, reason=CARD, **ABOUT
    )
    assert mei.vote(waiting, arguments=mei.read(waiting)["arguments"] | {"amount": 800})["edited"]
    return bot.read(waiting)


def test_no_route_page_export_or_stream_shows_a_masked_value(sqlite_tenant):
    site = sqlite_tenant
    ids = {"action_id": conversation(site)["id"], "business_id": "W1", **ABOUT}

    messages = "".join(messages_to(site, "eve"))
    without = walk(site, "eve", ids)
    with_the_grant = walk(site, "pia", ids)

    assert "138****5678" in messages and not leaked(messages) and PAN not in messages
    assert telling(without, *SECRETS, PAN) == []
    assert len(telling(without, "138****5678")) >= 12
    assert telling(with_the_grant, *SECRETS) == [
        *("POST /actions/{id}/reveal", "POST /audit/export"),
        *("POST /v1/actions/{id}/reveal", "POST /v1/exports"),
    ]


def test_the_terminal_is_masked_and_a_bundle_that_withholds_still_verifies(sqlite_tenant, tmp_path):
    site, bundle, whole = sqlite_tenant, tmp_path / "masked.jsonl", tmp_path / "whole.jsonl"
    action = conversation(site)
    site.cli("export", "--out", whole, "--reveal")
    site.cli("export", "--out", bundle)
    key = site.cli("key").stdout.strip()

    trace = site.cli("trace", "chat-1", "--full").stdout
    verified = site.cli("verify", bundle, "--key", key).stdout
    example = [sys.executable, ROOT / "examples/verify_bundle.py", bundle, key]
    independently = subprocess.run(example, capture_output=True, text=True, check=True).stdout

    assert "138****5678" in trace and not leaked(trace + bundle.read_text())
    assert "withheld for their masked values: 11." in verified and "11" in independently
    assert leaked(whole.read_text()) == list(SECRETS)
    assert ID_CARD in site.cli("reveal", action["id"], "--reason", "A complaint.").stdout

    lines = list(map(json.loads, whole.read_text().splitlines()))
    line = next(each for each in lines if "payload" in each)
    del line["payload"], line["salt"]
    line["withheld"] = True
    whole.write_text("\n".join(map(json.dumps, lines)))
    assert "records no export" in site.cli("verify", whole, "--key", key, check=False).stdout


def test_the_page_of_the_manual_holds_and_an_edit_on_a_page_keeps_the_real_values(sqlite_tenant):
    site = sqlite_tenant
    site.apply(snippets("docs/masks.md", "yaml")[0])
    bot, sam = site.client("agent:bot"), Session(site, "sam")
    action = bot.propose("refund_order", REFUND, facts=FACTS)

    told = shell(
        site, *snippets("docs/masks.md", "sh"), ACTION=action["id"], PIA=site.token("user:pia")
    )
    page = sam.get(path(action))
    checked = sam.send(action, "edit", **{"field.note": "do not call 138****5678"})
    sam.post(f"{path(action)}/votes", **hidden_fields(checked))
    sam.http.close()

    assert ID_CARD in told and "action.revealed  user:pia" in told
    assert "The bank asked us" in words(page) and "Reveal" not in words(page)
    assert not leaked(page.text + checked.text)
    assert bot.read(action)["arguments"] == REFUND | {"note": f"do not call {PHONE}"}


def test_no_card_or_digest_shows_a_masked_value(sqlite_tenant):
    conversation(sqlite_tenant)

    sent = "".join(messages_to(sqlite_tenant, "eve"))

    assert "138****5678" in sent and not leaked(sent)
