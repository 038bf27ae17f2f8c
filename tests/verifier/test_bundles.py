"""A bundle verifies as it was made, and after no change."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest

from foureyes.errors import NotFound
from ledger import signed_note
from ledger.checkpoint import Checkpoint
from ledger.merkle import Frontier, leaf_hash
from tests.support.story import parsed, problem

SCRIPT = Path(__file__).parents[2] / "examples/verify_bundle.py"


def changed(line, **fields):
    envelope = json.dumps(json.loads(line["envelope"]) | fields)
    return line | {"envelope": envelope, "hash": leaf_hash(envelope.encode()).hex()}


def signed(lines, signer):
    tree = Frontier()
    for line in lines[1:]:
        tree.append(line["envelope"].encode())
    text = Checkpoint(signer.verifier.name, tree.size, tree.root()).text()
    header = {"checkpoint": signed_note.sign(text, [signer]), "keys": [str(signer.verifier)]}
    return [lines[0] | header, *lines[1:]]


def envelopes(bundle):
    return [json.loads(line["envelope"]) for line in parsed(bundle) if "envelope" in line]


def test_the_whole_log_verifies_and_records_its_export(story):
    story.run("add_tag", {"n": 1847203958172634113}, result="中文 \x00 \ud83d" + "x" * 20_000)
    kept = story.checkpoint()

    bundle = story.export()
    report = story.verify_bundle(bundle, kept)

    assert (report["ok"], report["complete"], report["events"]) == (True, True, len(story.events()))
    assert (envelopes(bundle)[-1]["type"], envelopes(bundle)[-1]["actor"]) == (
        "log.exported",
        story.operator.principal,
    )
    assert b"1847203958172634113" in bundle


def test_each_change_to_each_event_is_named(sqlite_story):
    lines = parsed(sqlite_story.export())
    for seq, line in enumerate(lines[1:]):
        before, after = lines[: seq + 1], lines[seq + 2 :]
        edited = line | {"envelope": line["envelope"].replace('"actor":"', '"actor":"x')}
        damages = [[edited, *after], after, [line | {"salt": "00" * 16, "payload": "{}"}, *after]]
        if after:
            damages += [[after[0], line, *after[1:]], [{"hash": line["hash"], "level": 0}, *after]]
        if "payload" in line:
            moved = {"salt": line["salt"] + b"{".hex(), "payload": line["payload"][1:]}
            damages += [
                [line | {"payload": line["payload"].replace('"', '"x', 1)}, *after],
                [line | moved, *after],
                [{"hash": line["hash"], "envelope": line["envelope"]}, *after],
            ]
        for rest in damages:
            assert problem(sqlite_story.verify_bundle(before + rest))[0] == seq

        rehashed = [*before, changed(line, business_id="forged"), *after]
        assert "not as it was signed" in problem(sqlite_story.verify_bundle(rehashed))[1]
        assert problem(sqlite_story.verify_bundle([*before, line, line, *after]))[0] == seq + 1


def test_an_event_added_after_the_checkpoint_fails(sqlite_story):
    lines = parsed(sqlite_story.export())
    size = len(lines) - 1

    report = sqlite_story.verify_bundle([*lines, changed(lines[-1], seq=size)])

    assert problem(report) == (size, "It is not signed: the bundle's checkpoint ends before it.")


def test_a_changed_dropped_moved_or_forged_checkpoint_fails(sqlite_story):
    older = sqlite_story.checkpoint()
    header, *rest = lines = parsed(sqlite_story.export())
    note, size = header["checkpoint"], len(rest)
    forger = signed_note.SignerKey(sqlite_story.key.verifier.name, b"f" * 32)

    for damaged in (
        [header | {"checkpoint": note.replace(f"\n{size}\n", f"\n{size - 1}\n")}, *rest[:-1]],
        [header | {"checkpoint": note.partition("—")[0]}, *rest],
        [header | {"checkpoint": older}, *rest],
        rest,
        [*rest, header],
        signed(lines, forger),
        [header | {"selection": {"tool": "x"}}, {"hash": rest[0]["hash"], "level": 0}, *rest[1:]],
    ):
        assert not sqlite_story.verify_bundle(damaged)["ok"]
    forged_kept = signed_note.sign(signed_note.split(older)[0], [forger])
    assert "not among the keys" in problem(sqlite_story.verify_bundle(lines, forged_kept))[1]


def test_the_holder_of_the_key_is_caught_only_by_a_kept_checkpoint(sqlite_story):
    lines = parsed(sqlite_story.export())
    kept, size = lines[0]["checkpoint"], len(lines) - 1
    rewritten = copy.copy(lines)
    rewritten[3] = changed(lines[3], business_id="forged")

    for forged, caught in (
        (signed(lines[:-3], sqlite_story.key.signer), f"you kept has {size}"),
        (signed(rewritten, sqlite_story.key.signer), "root of the checkpoint that you kept"),
    ):
        unaided = sqlite_story.verify_bundle(forged)
        assert unaided["ok"] and "rewrite the log" in unaided["not_proved"][0]
        assert caught in problem(sqlite_story.verify_bundle(forged, kept))[1]


def test_a_key_from_the_bundle_is_said_to_prove_nothing(sqlite_story, tmp_path):
    (bundle := tmp_path / "log.jsonl").write_bytes(sqlite_story.export())

    done = sqlite_story.site.cli("verify", bundle, "--json", check=False)

    report = json.loads(done.stdout)
    assert done.returncode == 1 and "anyone could have made it" in report["summary"]
    assert "proves nothing" in problem(report)[1]


def test_a_selection_proves_inclusion_and_says_that_it_proves_no_more(story):
    kept = story.checkpoint()
    story.run("get_order", {"order_id": "C3"})

    bundle = story.export(business_id="A1")
    report = story.verify_bundle(bundle, kept)

    assert (report["ok"], report["complete"]) == (True, False)
    assert report["not_proved"][0].startswith("Completeness")
    assert b"ann@example.com" in bundle and b"bob@example.com" not in bundle
    assert {each.get("business_id") for each in envelopes(bundle)} == {None, "A1"}
    lines = parsed(bundle)
    for place in range(1, len(lines)):
        wrong = lines[place] | {"hash": "00" * 32}
        for rest in ([wrong, *lines[place + 1 :]], lines[place + 1 :]):
            assert not story.verify_bundle(lines[:place] + rest)["ok"]


def test_a_selection_holds_whole_actions(story):
    vote = story.events(actor="user:omar")[0]

    for selection in ({"since": vote["time"]}, {"until": vote["time"]}, {"actor": "user:mei"}):
        bundle = story.export(**selection)

        held = [each for each in envelopes(bundle) if each.get("action_id") == story.refund["id"]]
        assert len(held) == 6
        assert story.verify_bundle(bundle)["ok"]


def test_a_selection_can_be_made_for_any_kept_checkpoint(sqlite_story):
    kept = parsed(sqlite_story.export())[0]["checkpoint"]
    for number in range(5):
        sqlite_story.run("add_tag", {"n": number})

    plain = sqlite_story.export(business_id="A1")
    made_for_it = sqlite_story.export(business_id="A1", checkpoint_size=Checkpoint.parse(kept).size)

    assert "export --checkpoint" in problem(sqlite_story.verify_bundle(plain, kept))[1]
    assert sqlite_story.verify_bundle(made_for_it, kept)["ok"]


def test_a_selection_of_nothing_is_refused_and_its_filter_is_not_kept(sqlite_story):
    with pytest.raises(NotFound):
        sqlite_story.export(business_id="ann@example.com")

    assert sqlite_story.events(type="log.exported") == []


def test_a_bundle_may_pass_through_windows_but_not_be_something_else(sqlite_story):
    bundle = sqlite_story.export()

    assert sqlite_story.verify_bundle(b"\xef\xbb\xbf" + bundle.replace(b"\n", b"\r\n\r\n"))["ok"]
    for junk in (b"", b"a,b\n", b"\xff\xfe", b"[" * 100_000, bundle[:-40]):
        assert "damaged, or no bundle" in problem(sqlite_story.verify_bundle(junk))[1]


def test_a_short_script_that_imports_nothing_of_ours_verifies_a_bundle(sqlite_story, tmp_path):
    def run(bundle):
        (tmp_path / "bundle").write_bytes(bundle)
        command = [sys.executable, SCRIPT, tmp_path / "bundle", str(sqlite_story.key.verifier)]
        return subprocess.run(command, capture_output=True, text=True)

    whole = sqlite_story.export()

    assert run(whole).stdout.startswith("OK: 19 events")
    assert run(sqlite_story.export(business_id="A1")).returncode == 0
    assert "event 7 was changed" in run(whole.replace(b'\\"user:mei\\",', b'\\"user:x\\",')).stderr
    assert "did not sign" in run(whole.replace(b"\\n19\\n", b"\\n18\\n")).stderr
    source = SCRIPT.read_text().splitlines()
    imported = {
        line.split()[1].split(".")[0] for line in source if line.startswith(("from", "imp"))
    }
    assert len(source) < 100 and imported - sys.stdlib_module_names == {"cryptography"}
