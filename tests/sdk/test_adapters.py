"""What every framework adapter must do, with the real framework and a scripted model."""

import shutil
import signal
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from agents import UserError

import foureyes_sdk as sdk
from tests.sdk.desk import eventually
from tests.sdk.runtimes import bank
from tests.sdk.runtimes.process import FRAMEWORKS, AgentProcess, runtime

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)


def refund(call_id, order_id, amount):
    return call_id, {"order_id": order_id, "amount": amount}


@pytest.fixture
def folder(tmp_path, rid):
    (tmp_path / rid).mkdir()
    return tmp_path / rid


@pytest.fixture
def run(framework, gate, rid, folder):
    """Start or resume the agent in this process."""

    def run(*turns, **options):
        with gate.request(rid, on_behalf_of="raj"):
            return runtime(framework).run(gate, folder, list(turns), **options)

    return run


@pytest.fixture
def spawn(framework, agent_env, rid):
    def spawn(folder, turn, environment=(), **options):
        environment = agent_env | dict(environment)
        return AgentProcess(framework, environment, rid, folder, [turn], **options)

    return spawn


def copy_of(folder, name):
    return shutil.copytree(folder, folder.parent / name / folder.name)


def test_three_refunds_through_a_kill_and_two_resumes(spawn, desk, rid, folder):
    turn = [refund(f"call-{order}", rid + order, 800) for order in "abc"]
    waiting = spawn(folder, turn, wait=60)
    ids = {action["business_id"][-1]: action["id"] for action in desk.pending(rid, 3)}
    waiting.process.kill()
    waiting.process.join()
    assert spawn(folder, turn).told() is None
    assert bank.payments() == []

    desk.approve(ids["c"], amount=300)
    desk.reject(ids["b"])
    desk.approve(ids["a"])

    for attempt in ("first", "second"):
        approved, rejected, edited = spawn(copy_of(folder, attempt), turn).told()
        assert bank.payments() == [(rid + "a", 800), (rid + "c", 300)]
        assert f"refund-{rid}a" in approved
        assert "edited" not in approved
        assert desk.action(ids["b"])["message"] in rejected
        assert "A reviewer edited this call" in edited
        assert '"amount":300' in edited
    assert sorted(desk.statuses(rid)) == ["rejected", "succeeded", "succeeded"]


def test_an_agent_killed_just_after_paying_does_not_pay_again(spawn, desk, rid, folder):
    turn = [refund("call-1", rid, 800)]
    assert spawn(folder, turn).told() is None
    [action] = desk.pending(rid)
    desk.approve(action["id"])

    dying = spawn(folder, turn, {"BANK_KILLS": "yes"})
    dying.process.join()
    assert dying.process.exitcode == -signal.SIGKILL

    assert len(spawn(copy_of(folder, "at once"), turn).told()) == 1
    eventually(lambda: desk.statuses(rid) == ["unknown"])
    [told] = spawn(folder, turn).told()
    assert desk.action(action["id"])["message"] in told
    assert bank.payments() == [(rid, 800)]


def test_a_resume_is_no_approval(run, desk, rid):
    turn = [refund("call-a", rid + "a", 800), refund("call-b", rid + "b", 800)]
    assert [run(turn), run(turn)] == [None, None]
    first, second = desk.pending(rid, 2)

    desk.approve(first["id"])
    assert run(turn) is None
    assert bank.payments() == [(first["business_id"], 800)]

    desk.approve(second["id"])
    assert len(run(turn)) == len(bank.payments()) == 2


def test_the_trace_has_the_intent_the_model_calls_and_all_arguments(run, gate, desk, rid):
    run(
        [refund("call-1", rid, 80)],
        prompt_version="v7",
        facts={"refund_order": lambda amount: {"total": amount}},
    )
    gate.flush()

    [intent] = desk.notes(rid, "intent")
    assert intent["payload"]["body"] == {"text": "Refund my orders"}
    calls = [note["data"] for note in desk.notes(rid, "model_call")]
    assert [(c["usage"]["input_tokens"], c["usage"]["output_tokens"]) for c in calls] == [
        (10, 2)
    ] * 2
    assert all(call["model"] and call["prompt_version"] == "v7" for call in calls)
    [action] = desk.actions(rid)
    assert (action["model"], action["prompt_version"]) == (calls[0]["model"], "v7")
    assert action["arguments"] == {"order_id": rid, "amount": 80, "currency": "EUR"}
    assert (action["on_behalf_of"], action["facts"]) == ("raj", {"total": 80})
    assert f"refund-{rid}" in action["related_ids"]


def test_facts_are_looked_up_once_for_a_call_that_runs_at_once(run, rid):
    lookups = []

    run([refund("call-1", rid, 80)], facts={"refund_order": lambda amount: lookups.append(amount)})

    assert lookups == [80]


@pytest.fixture
def converse(framework, gate, tmp_path):
    """Run the agent from the start, with no history, on a prompt and one call numbered 0."""

    def converse(prompt, order_id, amount, **options):
        folder = Path(tempfile.mkdtemp(dir=tmp_path)) / "chat"
        folder.mkdir()
        turns = [[refund("call_0", order_id, amount)]]
        return runtime(framework).run(gate, folder, turns, prompt=prompt, **options)

    return converse


def test_a_call_made_again_after_another_in_its_place_is_reviewed(converse, gate, desk, rid):
    with gate.request(rid):
        converse("Open", rid + "a", 80)
        converse("Close", rid + "b", 80)

        assert converse("Open", rid + "a", 80) is None
    assert desk.statuses(rid) == ["succeeded", "succeeded", "pending"]


def test_turns_that_each_open_the_request_are_told_apart_too(converse, gate, desk, rid):
    for prompt in ("Open", "Close", "Open"):
        gate.request(rid).run(converse, prompt, rid + prompt, 80)

    assert desk.statuses(rid) == ["succeeded", "succeeded", "pending"]


def test_a_rerun_of_two_turns_repeats_neither(converse, gate, desk, rid):
    for _ in range(2):
        with gate.request(rid):
            assert converse("Open", rid + "a", 80) and converse("Close", rid + "b", 80)

    assert desk.statuses(rid) == ["succeeded", "succeeded"]


def test_a_repeat_after_the_user_writes_again_joins_the_waiting_call(converse, gate, desk, rid):
    first, second, third = (gate.request(rid + n, on_behalf_of="raj") for n in ("", "-2", "-3"))
    assert first.run(converse, "Refund it", rid, 800) is None
    assert second.run(converse, "Any news?", rid, 800) is None
    desk.approve(desk.pending(rid)[0]["id"])

    [told] = third.run(converse, "And now?", rid, 800)

    assert f"refund-{rid}" in told
    assert (desk.statuses(rid), bank.payments()) == (["succeeded"], [(rid, 800)])


def test_two_users_with_one_request_id_get_a_review_each(converse, gate, desk, rid):
    for user in ("raj", "ana", "raj", "ana"):
        assert gate.request(rid, on_behalf_of=user).run(converse, "Refund it", rid, 800) is None

    assert [action["on_behalf_of"] for action in desk.actions(rid)] == ["raj", "ana"]


def test_facts_are_looked_up_again_after_a_wait(run, desk, rid):
    def look_up(order_id):
        return {"approved": any(action["votes"] for action in desk.actions(rid))}

    threading.Thread(target=lambda: desk.approve(desk.pending(rid)[0]["id"])).start()
    run([refund("call-1", rid, 800)], wait=20, facts={"refund_order": look_up})

    assert desk.actions(rid)[0]["facts"] == {"approved": True}


@pytest.mark.parametrize("inner", ["has no effect", "is denied", "is a generator"])
def test_what_happens_inside_a_tool_proves_no_outcome(run, gate, desk, rid, monkeypatch, inner):
    def pay(order_id, amount):
        if inner == "is a generator":
            return (each for each in [amount])
        return gate.tool(harmless, name="close_account" if inner == "is denied" else "echo")()

    def harmless():
        raise sdk.NoEffect

    monkeypatch.setattr(bank, "pay", pay)
    with suppress(sdk.NoEffect, sdk.UsageError, UserError):  # The last is OpenAI's wrapping.
        [told] = run([refund("call-1", rid, 80)])
        assert "a person will check" in told.lower()

    assert desk.statuses(rid)[0] == "unknown"


def test_the_model_hears_a_denial_and_corrects_itself(run, desk, rid):
    denied, paid = run([refund("call-1", rid, -5)], [refund("call-2", rid, 5)])

    assert desk.actions(rid)[0]["message"] in denied
    assert f"refund-{rid}" in paid
    assert bank.payments() == [(rid, 5)]


def test_a_retry_under_a_new_call_id_goes_to_a_person(run, desk, rid):
    assert run([refund("call-1", rid, 80)], [refund("call-2", rid, 80)]) is None

    assert (desk.statuses(rid), bank.payments()) == (["succeeded", "pending"], [(rid, 80)])


@pytest.mark.parametrize(("amount", "status"), [(13, "unknown"), (14, "failed")])
def test_an_exception_is_never_recorded_as_a_success(run, desk, rid, amount, status):
    with suppress(TimeoutError, LookupError):  # Whether it ends the run is up to the framework.
        run([refund("call-1", rid, amount)], no_effect=LookupError)

    assert (desk.statuses(rid), len(bank.payments())) == ([status], 1)


def test_arguments_that_the_framework_refuses_leave_no_open_question(run, desk, rid):
    [told] = run([("call-1", {"order_id": rid, "amount": 80, "currency": ["EUR"]})])

    assert f"refund-{rid}" not in told
    assert (bank.payments(), set(desk.statuses(rid)) - {"failed"}) == ([], set())


def test_nothing_runs_without_the_server(framework, far_gate, network, rid, folder):
    network.down = True

    with far_gate.request(rid), pytest.raises(Exception, match="is unavailable") as raised:
        runtime(framework).run(far_gate, folder, [[refund("call-1", rid, 80)]])
    network.down = False

    assert isinstance(raised.value.__cause__ or raised.value, sdk.Unavailable)
    assert bank.payments() == []
