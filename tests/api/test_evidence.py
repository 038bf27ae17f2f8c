"""What auditors and privacy officers do, over HTTP."""

import io
import os
from base64 import b64decode

import psutil
import pytest

from foureyes.engine.anchor import Anchor
from foureyes.service.rollout.holds import list_holds
from foureyes.verifier.bundle import verify_bundle
from foureyes.worker import NICENESS
from ledger import merkle
from ledger.checkpoint import Checkpoint
from ledger.signed_note import VerifierKey
from tests.support.site import wait_until
from tests.support.story import Story


def test_proofs_lead_to_signed_checkpoints(tenant):
    audrey = tenant.client("user:audrey")
    key = VerifierKey.parse(audrey.all("/v1/keys")[0]["key"])
    old = Checkpoint.open(audrey.post("/v1/checkpoints")["note"], [key])
    Story(tenant).tell()
    new = Checkpoint.open(audrey.post("/v1/checkpoints")["note"], [key])
    tenant.token("user:later")

    for seq in range(new.size):
        answer = audrey.get("/v1/proofs/inclusion", seq=seq, size=new.size)
        leaf, proof = merkle.leaf_hash(answer["envelope"].encode()), map(b64decode, answer["proof"])
        merkle.check_inclusion(leaf, seq, new.size, list(proof), new.root)
    answer = audrey.get("/v1/proofs/consistency", old_size=old.size, size=new.size)
    proof = list(map(b64decode, answer["proof"]))
    merkle.check_consistency(old.size, new.size, proof, old.root, new.root)
    assert {new.size, old.size} <= {each["size"] for each in audrey.all("/v1/checkpoints", limit=1)}
    for query in ({"seq": 10**30}, {"seq": 0, "size": 999}, {"seq": -1}):
        assert audrey.get("/v1/proofs/inclusion", **query).http == 422


def test_an_auditor_exports_and_verifies(tenant):
    story, audrey = Story(tenant).tell(), tenant.client("user:audrey")
    kept = audrey.post("/v1/checkpoints")["note"]

    answer = audrey.http.post("/v1/exports", json={"request_id": "r1"})

    assert answer.headers["content-disposition"].startswith("attachment")
    assert verify_bundle(io.BytesIO(answer.content), [story.key.verifier], kept)["ok"]
    assert [each["actor"] for each in story.events(type="log.exported")] == ["user:audrey"]
    assert audrey.post("/v1/verifications", checkpoint=kept.replace("\n", "\r\n"))["ok"]
    assert audrey.post("/v1/verifications", checkpoint="junk")["code"] == "bad_checkpoint"
    assert audrey.post("/v1/exports", request_id="none").http == 404


def test_a_download_gives_way_and_ends_when_it_is_given_up(sqlite_tenant):
    story, audrey = Story(sqlite_tenant), sqlite_tenant.client("user:audrey")
    for _ in range(5):
        story.note("r", "step", "x" * 4_000_000)
    server = psutil.Process(sqlite_tenant.servers[0].process.pid)
    wait_until(lambda: not server.children())

    with audrey.http.stream("POST", "/v1/exports") as download:
        [child] = server.children()
        assert download.status_code == 200
        assert child.nice() == min(server.nice() + NICENESS, 19)
        assert os.getsid(child.pid) != os.getsid(server.pid)

    wait_until(lambda: not server.children())


def test_a_running_server_stops_a_tenant_whose_log_goes_back(tenant):
    story = Story(tenant).tell()
    anchor = Anchor(tenant.home, tenant.tenant)
    wait_until(anchor.note)

    tables = ("events", "payloads", "heads", "summaries", "actions", "links")
    story.sql(*(f"DELETE FROM {table} WHERE MINE" for table in tables))

    assert wait_until(lambda: story.ask(list_holds))[0]["placed_by"] == "system:restore"


def test_an_erasure_needs_a_second_admin(tenant):
    story = Story(tenant).tell()
    ada, alan, sam = map(tenant.client, ("user:ada", "user:alan", "user:sam"))
    email = f"{tenant.tenant}@example.com"
    story.note("r1", "message", email)
    planned = ada.post("/v1/erasures/dry-run", business_id="A1")

    change = ada.post("/v1/erasures", business_id="A1", reason=f"Asked by {email}")

    assert (change.http, change["status"], change["facts"]) == (201, "pending", planned)
    assert (ada.vote(change)["code"], sam.vote(change).http) == ("own_request", 404)
    assert ada.post("/v1/legal-holds", id="r1", reason="Case 4")["events"] >= planned["payloads"]
    assert (alan.vote(change)["code"], alan.read(change)["status"]) == ("legal_hold", "pending")
    assert not story.now(story.refund)["erased"]
    assert [each["placed_by"] for each in ada.all("/v1/legal-holds")] == ["user:ada"]
    ada.delete("/v1/legal-holds/r1")

    done = alan.vote(change)

    assert (done["status"], done["result"]["payloads"]) == ("succeeded", planned["payloads"])
    assert sam.read(story.refund)["arguments"] is None
    said = ada.all("/v1/traces", business_id="A1")[0]["erasure"]
    assert (said["by"], said["approved_by"]) == ("user:ada", "user:alan")
    wait_until(lambda: not story.files_with(email))
    assert story.verify()["ok"]


def test_a_proposal_or_a_vote_on_an_old_dry_run_gets_the_new_one(tenant):
    bot, ada, alan = map(tenant.client, ("agent:bot", "user:ada", "user:alan"))

    def ask_for_a_refund(order):
        return bot.propose("refund_order", {"order_id": order, "amount": 5}, on_behalf_of="kim")

    def propose(shown):
        return ada.post("/v1/erasures", user="kim", reason="Ticket 12", digest=shown["digest"])

    ask_for_a_refund("A1")
    planned = ada.post("/v1/erasures/dry-run", user="kim")
    ask_for_a_refund("B2")
    refused = propose(planned)
    assert (refused.http, refused["dry_run"]["to_cancel"]) == (409, 2)
    change, refund = propose(refused["dry_run"]), ask_for_a_refund("C3")

    refused = alan.vote(change)

    assert (refused.http, refused["code"]) == (409, "dry_run_changed")
    assert (refused["action"]["facts"]["to_cancel"], bot.read(refund)["status"]) == (3, "pending")
    assert alan.vote(refused["action"])["result"]["to_cancel"] == 3


def test_a_legal_hold_on_an_awkward_id_can_be_lifted(sqlite_tenant):
    ada = sqlite_tenant.client("user:ada")
    assert ada.post("/v1/legal-holds", id="#订单/1", reason="Case 4")["events"] == 0

    assert ada.delete("/v1/legal-holds/%23订单%2F1")["id"] == "#订单/1"


@pytest.mark.parametrize("principal", ["agent:bot", "user:sam", "user:audrey"])
def test_each_route_needs_its_grant(sqlite_tenant, principal):
    client, erasure = sqlite_tenant.client(principal), {"user": "ann", "reason": "x"}
    answers = [
        *(client.post(f"/v1/keys/{verb}") for verb in ("rotate", "retire")),
        client.post("/v1/checkpoints/accept-restore", reason="x"),
        client.post("/v1/erasures", **erasure),
        client.post("/v1/legal-holds", id="x", reason="x"),
        client.delete("/v1/legal-holds/x"),
    ]
    if principal != "user:audrey":
        answers += [
            *(client.get(f"/v1/{path}") for path in ("checkpoints", "keys", "legal-holds")),
            *(client.post(f"/v1/{path}") for path in ("checkpoints", "exports", "verifications")),
            client.get("/v1/proofs/inclusion", seq=0),
            client.get("/v1/proofs/consistency", old_size=1),
            client.post("/v1/erasures/dry-run", user="ann"),
        ]

    assert {answer.http for answer in answers} == {403}
