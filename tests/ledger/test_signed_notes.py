"""Signed notes and checkpoints, against the specifications' own examples."""

import pytest

from ledger import signed_note
from ledger.checkpoint import Checkpoint
from ledger.signed_note import BadNote, SignerKey, VerifierKey

KEY = SignerKey("log", bytes(32))
NOTE = signed_note.sign(Checkpoint("log", 7, bytes(range(32))).text(), [KEY])


def test_the_c2sp_note_verifies_and_a_changed_one_does_not(shared):
    text = (shared / "vectors/c2sp/signed-note.vkey").read_text().strip()
    note = (shared / "vectors/c2sp/signed-note.txt").read_text("utf-8")
    key = VerifierKey.parse(text)

    assert (str(key), signed_note.signer_of(note, [KEY.verifier, key])) == (text, key)
    with pytest.raises(BadNote, match="does not fit"):
        signed_note.signer_of("x" + note, [key])


def test_the_c2sp_checkpoint_is_read_and_written_alike(shared):
    note = (shared / "vectors/c2sp/checkpoint.txt").read_text("utf-8")

    checkpoint = Checkpoint.parse(note)

    assert checkpoint.size == int(note.split("\n")[1])
    assert note.startswith(checkpoint.text() + "\n")


def test_no_character_of_a_checkpoint_can_change():
    assert Checkpoint.open(NOTE, [KEY.verifier]).size == 7
    for place, character in enumerate(NOTE):
        for other in {"", "A", "B", "\n", " "} - {character}:
            with pytest.raises(BadNote):
                Checkpoint.open(NOTE[:place] + other + NOTE[place + 1 :], [KEY.verifier])


def test_a_witness_may_add_its_signature():
    cosigned = NOTE + SignerKey("witness", b"w" * 32).signature_line(signed_note.split(NOTE)[0])

    assert Checkpoint.open(cosigned, [KEY.verifier]) == Checkpoint.parse(NOTE)


def test_a_key_speaks_only_for_its_own_log():
    note = signed_note.sign(Checkpoint("another", 7, bytes(32)).text(), [KEY])

    with pytest.raises(BadNote, match="of the log another"):
        Checkpoint.open(note, [KEY.verifier])


@pytest.mark.parametrize("text", ["", "log", "x" + str(KEY.verifier), KEY.secret_text()])
def test_a_malformed_key_is_refused(text):
    with pytest.raises(BadNote):
        VerifierKey.parse(text)
