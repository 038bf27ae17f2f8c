"""What earlier versions wrote still opens, verifies and carries on. `make.py` stores it."""

import json
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import foureyes.server  # noqa: F401 (it defines every type of event)
from approvals.events import Event
from foureyes.service.installation.rebuild import rebuild
from foureyes.verifier.bundle import verify_bundle
from ledger.signed_note import VerifierKey
from projections.events import NOTE_TYPES
from tests.support.site import POLICY, Site
from tests.support.story import Story, parsed

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/sqlite"))
UNRELEASED_TYPES = {
    "action.facts_changed",
    "action.held",
    "grant_key.rotated",
    "statement.reconciled",
    "action.released",
    "action.revealed",
    "delegation.started",
    "delegation.ended",
    "finding.raised",
    "finding.extended",
    "finding.closed",
    "action.taken",
    "action.vote_withdrawn",
}


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def stored(request, dialect):
    return request.param / dialect


@pytest.fixture
def opened(request, stored, dialect, tmp_path):
    """A copy of the installation, at the time of its last event."""
    home, url = shutil.copytree(stored / "home", tmp_path / "home"), None
    if dialect == "postgresql":
        postgres = request.getfixturevalue("postgres")
        url = postgres.create_database()
        restore = [postgres.bin / "pg_restore", "--exit-on-error", f"--dbname={url}"]
        subprocess.run([*restore, stored / "foureyes.dump"], check=True)
    with closing(Site(home, url)) as site:
        last = datetime.fromisoformat(envelopes(stored)[-1]["time"])
        site.clock.offset = last - datetime.now(UTC)
        yield Story(site)


def envelopes(stored):
    lines = parsed((stored / "bundle.jsonl").read_bytes())[1:]
    return [json.loads(line["envelope"]) for line in lines]


def what_the_auditor_kept(stored):
    keys = [VerifierKey.parse(line) for line in (stored / "keys.txt").read_text().split()]
    return {"keys": keys, "kept": (stored / "checkpoint.txt").read_text("utf-8")}


def types_of(kind):
    own = {kind.TYPE} if hasattr(kind, "TYPE") else set()
    return own.union(*map(types_of, kind.__subclasses__()))


def test_every_type_of_event_is_stored(dialect):
    found = {each["type"] for version in VERSIONS for each in envelopes(version / dialect)}

    assert {*types_of(Event), *NOTE_TYPES} - found == UNRELEASED_TYPES


@pytest.mark.parametrize(("name", "complete"), [("bundle", True), ("selection", False)])
def test_a_stored_bundle_verifies(stored, name, complete):
    with (stored / f"{name}.jsonl").open("rb") as file:
        report = verify_bundle(file, **what_the_auditor_kept(stored))

    assert (report["problems"], report["ok"], report["complete"]) == ([], True, complete)


def test_a_stored_database_verifies_before_and_after_a_rebuild(stored, opened):
    before = opened.verify(**what_the_auditor_kept(stored))
    rebuild(opened.service, "default")

    assert (before["problems"], before["events"]) == ([], len(envelopes(stored)))
    assert opened.verify(**what_the_auditor_kept(stored)) == before


def test_a_stored_database_carries_on(stored, opened):
    def again(key, order, amount, request_id):
        arguments = {"order_id": order, "amount": amount}
        return opened.propose("refund_order", arguments, request_id, idempotency_key=key)

    paid, waiting = again("paid", "C3", 80, "C3"), again("waiting", "订单7", 70, "r")
    finished = opened.report(opened.claim(opened.vote("user:sam", waiting)))

    assert (paid["status"], paid["arguments"]["amount"]) == ("succeeded", 60)
    assert (waiting["status"], finished["status"]) == ("pending", "succeeded")
    assert opened.events(request_id="r1", type="intent")[0]["erasure"]["reason"] == "Ticket 12"
    assert b"ann@example.com" not in (bundle := opened.export())
    assert bundle.splitlines()[1:4] == (stored / "bundle.jsonl").read_bytes().splitlines()[1:4]
    assert opened.verify(**what_the_auditor_kept(stored))["problems"] == []


def test_what_was_stored_is_guarded_limited_and_found_in_every_spelling(opened):
    limit = "{name: one, tools: [refund_order], per: business_id, max: 1, then: review}"
    opened.site.apply(f"{POLICY}limits: [{limit}]")

    def reasons(order, amount):
        action = opened.propose("refund_order", {"order_id": order, "amount": amount}, "new")
        return {reason["name"] or reason["code"] for reason in action["reasons"]}

    assert "one" in reasons("ｃ3 ", 5)
    assert {"one", "business_id"} < reasons("订单７", 5)
    assert "arguments" in reasons("订单7\u200b", 70)
    assert opened.events(request_id="c3") == opened.events(request_id="C3") != []
