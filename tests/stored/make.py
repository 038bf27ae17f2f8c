"""Stores what this version writes, for later ones to read: `python -m tests.stored.make`.

Run it once for each release that adds a type of event or changes the schema, and never change a
folder that a release made. The keys in these folders protect nothing.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from approvals import commands
from foureyes.errors import Conflict
from foureyes.service.access.tokens import revoke_token
from foureyes.service.actions.lifecycle import Act
from foureyes.service.audit.checkpoints import Acceptance, accept_restore
from foureyes.service.audit.signing_keys import keyring, retire_keys, rotate_key
from foureyes.service.delivery import webhooks
from foureyes.service.oversight.changes import propose_erasure
from foureyes.service.privacy.erasure import ErasureInput
from foureyes.service.privacy.legal_holds import LegalHoldInput, lift_legal_hold, place_legal_hold
from foureyes.service.rollout.holds import lift_hold, list_holds
from ledger.erasure import scrub
from projections.events import NOTE_TYPES
from tests.support.postgres import Postgres
from tests.support.site import POLICY, Site
from tests.support.story import Story

STORED = Path(__file__).parent


def main():
    folder = STORED / version("foureyes")
    if folder.exists():
        sys.exit(f"{folder} exists. Raise the version first, or remove it if it was not released.")
    with TemporaryDirectory() as scratch, closing(Postgres()) as postgres:
        home = Path(scratch, "sqlite")
        write_log(folder / "sqlite", home, f"sqlite:///{scratch}/lost.db", None)
        with closing(sqlite3.connect(home / "foureyes.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / "sqlite/home/foureyes.db")])

        url = postgres.create_database()
        write_log(folder / "postgresql", Path(scratch, "pg"), postgres.create_database(), url)
        dump = f"--file={folder / 'postgresql/foureyes.dump'}"
        subprocess.run([postgres.bin / "pg_dump", "--format=custom", dump, url], check=True)


def write_log(folder, home, lost_url, url):
    """The home first signs another database, so that this one counts as restored."""
    with closing(Site(home, lost_url)) as lost:
        lost.apply()
        Story(lost).checkpoint()
    with closing(Site(home, url)) as site:
        site.clock.skip(days=-2)
        story = Story(site).tell()
        accept_restore(site.service, site.operator, Acceptance(reason="A drill"))
        site.write(lambda t: lift_hold(t, list_holds(t)[0]["id"]))
        folder.mkdir(parents=True)
        (folder / "checkpoint.txt").write_text(story.checkpoint())
        for chapter in (decide, lapse, administer, erase):
            chapter(story)
        story.propose(
            "refund_order", {"order_id": "订单7", "amount": 70}, idempotency_key="waiting"
        )
        (folder / "selection.jsonl").write_bytes(story.export(business_id="A1"))
        (folder / "bundle.jsonl").write_bytes(story.export())
        story.checkpoint()
        keys = keyring(site.service, site.tenant)
        (folder / "keys.txt").write_text("".join(f"{key.verifier}\n" for key in keys))
    ignored = shutil.ignore_patterns("*.db*", "*.lock")
    shutil.copytree(home, folder / "home", ignore=ignored)


def act(story, principal, action, command):
    return story.do(principal, Act(action["id"], command))


def refund(story, order, **fields):
    return story.propose("refund_order", {"order_id": order, "amount": 80}, order, **fields)


def decide(story):
    for kind in NOTE_TYPES:
        story.note("r4", kind, "请退款", name="get_order")
    edited = story.vote(
        "user:sam",
        refund(story, "C3", idempotency_key="paid"),
        arguments={"order_id": "C3", "amount": 60},
    )
    with suppress(Conflict):
        story.claim(edited | {"arguments": {"order_id": "C3", "amount": 80}})
    running = story.claim(edited)
    act(story, "agent:bot", running, commands.Heartbeat(running["claim_id"]))
    story.report(running, {"refund_id": "R10"})
    story.vote("user:sam", refund(story, "D4"), "reject", comment="It was delivered")
    act(story, "agent:bot", refund(story, "E5"), commands.Cancel(story.caller("agent:bot")))
    outdated = story.vote("user:sam", refund(story, "F6"))
    story.site.apply(POLICY.replace("args.amount > 500", "args.amount > 75"))
    with suppress(Conflict):
        story.claim(outdated)


def lapse(story):
    lost = story.propose("add_tag", {"tag": "vip"}, claim=True)
    story.site.clock.skip(days=2)
    for action in (lost, story.waiting):
        act(story, "agent:bot", action, commands.Lapse())
    act(story, "user:sam", lost, commands.Resolve(story.caller("user:sam"), "failed", "No tag"))


def administer(story):
    site, secret = story.site, story.service.token_secret
    token_id = story.caller("agent:other").token_id
    site.write(lambda t: revoke_token(t, token_id))
    wanted = webhooks.WebhookInput(url="https://example.com/hook")
    hook = site.write(lambda t: webhooks.create_webhook(t, secret, wanted, []))
    site.write(lambda t: webhooks.rotate_webhook(t, secret, hook["id"]))
    site.write(lambda t: webhooks.delete_webhook(t, hook["id"]))
    rotate_key(site.service, site.operator)
    retire_keys(site.service, site.operator)


def erase(story):
    story.site.write(lambda t: place_legal_hold(t, LegalHoldInput(id="A1", reason="Case 4")))
    story.site.write(lambda t: lift_legal_hold(t, "A1"))
    wanted = ErasureInput(business_id="A1", reason="Ticket 12")
    story.vote("user:alan", story.do("user:ada", lambda t: propose_erasure(t, wanted)))
    scrub(story.service.database)


if __name__ == "__main__":
    main()
