"""Notes travel in the background and are never lost in silence."""

import subprocess
import sys

import pytest

import foureyes_sdk as sdk
from foureyes_sdk import outbox


def test_notes_are_batched_and_keep_their_order(far_gate, network, desk, rid):
    with far_gate.request(rid):
        for number in range(500):
            far_gate.note("message", body=number)
    far_gate.flush()

    assert [note["payload"]["body"] for note in desk.trace(rid)] == list(range(500))
    assert len(network.paths) < 50


def test_model_calls_and_steps_carry_their_measures(gate, desk, rid):
    usage = {"input_tokens": 120, "output_tokens": 30}
    with gate.request(rid):
        gate.note("model_call", model="small", usage=usage, duration_ms=40)
        with pytest.raises(KeyError), gate.step("look up"):
            raise KeyError
    gate.flush()

    call, step = (note["data"] for note in desk.trace(rid))
    assert (call["model"], call["usage"]["total_tokens"], call["duration_ms"]) == ("small", 150, 40)
    assert (step["name"], step["status"]) == ("look up", "failed")


def test_notes_wait_out_an_outage_and_are_recorded_once(far_gate, network, desk, rid):
    network.down, network.lose_next_answer_to = True, "/events"
    far_gate.request(rid, intent="Hello")
    with pytest.raises(sdk.Undelivered, match="notes: 1 still unsent"):
        far_gate.flush(timeout=0.1)

    network.down = False
    far_gate.flush()

    assert (len(desk.trace(rid)), network.paths) == (1, ["/v1/events"] * 2)


def test_a_refused_note_is_reported_and_spares_the_others(gate, desk, rid, caplog):
    with gate.request(rid):
        for number in range(9):
            gate.note("gossip" if number == 4 else "message", body=number)

    with pytest.raises(sdk.Undelivered, match="1 refused or dropped"):
        gate.flush()
    assert len(desk.trace(rid)) == 8
    assert "1 of the notes for foureyes were not recorded" in caplog.text


def test_a_full_queue_waits_for_a_working_server(gate, desk, rid, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_QUEUED_BYTES", 1000)
    with gate.request(rid):
        for number in range(60):
            gate.note("message", body=number)
    gate.flush()

    assert len(desk.trace(rid)) == 60


def test_a_full_queue_during_an_outage_counts_what_it_drops(
    far_gate, network, desk, rid, monkeypatch
):
    monkeypatch.setattr(outbox, "MAX_QUEUED_BYTES", 1000)
    network.down = True
    with far_gate.request(rid):
        for _ in range(5):
            far_gate.note("message", body="x" * 600)
    network.down = False

    with pytest.raises(sdk.Undelivered, match="3 refused or dropped"):
        far_gate.flush()
    assert len(desk.trace(rid)) == 2


LEAVES_AT_ONCE = """
import multiprocessing, sys
from foureyes_sdk import Client

gate = Client()

def chatter():
    with gate.request(sys.argv[1]):
        for number in range(100):
            gate.note("message", body=number)

chatter()
child = multiprocessing.get_context("fork").Process(target=chatter)
child.start()
child.join()
chatter()
"""


SPEAKS_AS_PYTHON_EXITS = """
import atexit, sys
from foureyes_sdk import Client

gate = Client()
gate.close()
atexit.register(gate.request, sys.argv[1], intent="Goodbye")
"""


def test_a_server_s_name_is_looked_up_even_as_python_exits(desk, rid, agent_env):
    agent_env["FOUREYES_URL"] = agent_env["FOUREYES_URL"].replace("127.0.0.1", "localhost")
    subprocess.run([sys.executable, "-c", SPEAKS_AS_PYTHON_EXITS, rid], env=agent_env, check=True)

    assert len(desk.trace(rid)) == 1


def test_a_process_and_its_forked_child_flush_as_they_exit(desk, rid, agent_env):
    subprocess.run([sys.executable, "-c", LEAVES_AT_ONCE, rid], env=agent_env, check=True)

    assert len(desk.trace(rid)) == 300
