"""Verifying a database that its owner has changed."""

from decimal import Decimal

import pytest

from foureyes.service.installation.rebuild import rebuild
from ledger import signed_note
from tests.support.story import problem

PROPOSAL, VOTE, LAST = 6, 8, 17
FORGED_EVENT = (
    "INSERT INTO events (tenant, seq, envelope, nodes, time, type, actor) "
    "SELECT tenant, 18, replace(envelope, '\"seq\":17', '\"seq\":18'), '', time, type, actor "
    "FROM events WHERE MINE AND seq = 17"
)


def swap(table, column, one, other):
    moves = ((one, -1), (other, one), (-1, other))
    return [f"UPDATE {table} SET {column} = {b} WHERE MINE AND {column} = {a}" for a, b in moves]


def edit(seq, old, new):
    changed = f"replace(envelope, '{old}', '{new}')"
    return [f"UPDATE events SET envelope = {changed} WHERE MINE AND seq = {seq}"]


DAMAGES = {
    "changed event": (edit(VOTE, "finance", "fraud"), VOTE, "was changed"),
    "changed last event": (edit(LAST, "quorum", "Quorum"), LAST - 1, "or event 17 was changed"),
    "unreadable event": (edit(VOTE, "{", "["), VOTE, "cannot be read"),
    "dropped event": (["DELETE FROM events WHERE MINE AND seq = 8"], VOTE, "missing"),
    "dropped last event": (["DELETE FROM events WHERE MINE AND seq = 17"], LAST, "missing"),
    "reordered events": (swap("events", "seq", 8, 10), VOTE, "out of order"),
    "forged event": ([FORGED_EVENT], 18, "outside the log"),
    "changed column": (["UPDATE events SET actor = 'x' WHERE MINE AND seq = 8"], VOTE, "actor"),
    "changed node": (["UPDATE events SET nodes = '00' WHERE MINE AND seq = 9"], VOTE, "tree node"),
    "changed head": (["UPDATE heads SET peaks = '' WHERE MINE"], LAST, "head"),
    "changed payload": (
        ["UPDATE payloads SET body = replace(body, '800', '80') WHERE MINE AND seq = 6"],
        PROPOSAL,
        "not the one that was recorded",
    ),
    "dropped payload": (["DELETE FROM payloads WHERE MINE AND seq = 6"], PROPOSAL, "no erasure"),
    "blanked payload": (
        ["UPDATE payloads SET body = 'null', salt = '' WHERE MINE AND seq = 6"],
        PROPOSAL,
        "no erasure",
    ),
    "reordered payloads": (swap("payloads", "seq", 6, 8), PROPOSAL, "not the one"),
    "forged payload": (
        ["INSERT INTO payloads SELECT tenant, 10, '', '{}', NULL FROM heads WHERE MINE"],
        10,
        "not the one",
    ),
    "dropped fingerprint": (
        ["UPDATE payloads SET fingerprint = NULL WHERE MINE AND seq = 6"],
        PROPOSAL,
        "duplicate guard",
    ),
    "changed action": (
        ["UPDATE actions SET status = 'approved' WHERE MINE AND seq = 17"],
        LAST,
        "of the table actions differs from a replay of the log in status",
    ),
    "dropped action": (["DELETE FROM actions WHERE MINE AND seq = 6"], PROPOSAL, "is missing"),
    "changed summary": (
        ["UPDATE summaries SET value = '{}' WHERE MINE AND substr(key, 1, 8) = 'in_force'"],
        None,
        "`in_force` of the table summaries",
    ),
    "forged link": (
        ["INSERT INTO links SELECT tenant, 'approver', 'user:x', 6 FROM heads WHERE MINE"],
        PROPOSAL,
        "follows from no event",
    ),
}


def test_a_sound_database_verifies_with_or_without_a_checkpoint(story):
    assert "no checkpoint covers them" in story.verify()["not_proved"][0]

    report = story.verify(kept=story.checkpoint())

    assert (report["ok"], report["events"], len(report["not_proved"])) == (True, LAST + 1, 2)


@pytest.mark.parametrize("name", DAMAGES)
def test_damage_is_found_and_named(story, name):
    statements, seq, words = DAMAGES[name]

    story.sql(*statements)

    found_seq, message = problem(story.verify())
    assert (found_seq, words in message) == (seq, True), message


def test_bytes_in_place_of_text_are_named(sqlite_story):
    sqlite_story.sql("UPDATE payloads SET body = X'ff' WHERE MINE AND seq = 6")

    assert problem(sqlite_story.verify())[0] == PROPOSAL


def test_a_rebuild_mends_an_edited_projection(story):
    story.sql(*DAMAGES["changed action"][0])

    rebuild(story.service, story.site.tenant)

    assert story.verify()["ok"]


@pytest.mark.parametrize("damage", ["changed", "dropped", "reordered", "forged"])
def test_damage_to_a_stored_checkpoint_is_found(story, damage):
    first = story.checkpoint()
    story.run("add_tag", {})
    story.checkpoint()
    forger = signed_note.SignerKey(story.key.verifier.name, b"f" * 32)
    notes = {
        "changed": first.replace("\n18\n", "\n17\n"),
        "forged": signed_note.sign(signed_note.split(first)[0], [forger]),
    }
    assert story.verify()["ok"]

    if damage == "dropped":
        story.sql("DELETE FROM checkpoints WHERE MINE AND size = 18")
    elif damage == "reordered":
        story.sql(*swap("checkpoints", "size", 18, 21))
    else:
        story.sql(f"UPDATE checkpoints SET note = '{notes[damage]}' WHERE MINE AND size = 18")

    assert "checkpoint" in problem(story.verify())[1]


def test_the_last_three_events_removed_without_trace_fail_against_a_kept_checkpoint(story):
    with story.service.read(story.operator) as reader:
        peaks = b"".join(reader.log.head().peaks).hex()
    story.run("add_tag", {})
    kept = story.checkpoint()
    time = "(SELECT time FROM events WHERE MINE AND seq = 17)"
    story.sql(
        *(f"DELETE FROM {table} WHERE MINE AND seq > 17" for table in ("events", "payloads")),
        f"UPDATE heads SET size = 18, peaks = '{peaks}', time = {time} WHERE MINE",
        "DELETE FROM checkpoints WHERE MINE",
    )
    rebuild(story.service, story.site.tenant)
    assert "in the server's home has 21" in problem(story.verify())[1]

    for remembered in (story.site.home / "checkpoints").glob(f"{story.site.tenant}.*"):
        remembered.unlink()

    assert story.verify()["ok"]
    assert problem(story.verify(kept=kept)) == (
        18,
        "It is missing: the log ends at 18 events, and the checkpoint that you kept has 21.",
    )


def test_awkward_arguments_keep_their_fingerprints(story):
    numbers = [Decimal("1E+400"), Decimal("-0.0"), Decimal("80.10"), 0.1, 10**40, -7]
    story.propose("add_tag", {"numbers": numbers, "a\x00": ["\ud83d", "退款" * 9000, None, True]})

    assert story.verify()["problems"] == []
