"""A process or task that starts inside a request may outlive it, and must not act for its user."""

import asyncio
import subprocess
import sys

import pytest

import foureyes_sdk as sdk

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")

POOL = """
import multiprocessing, sys
import foureyes_sdk as sdk

gate = sdk.Client()

@gate.tool
def echo():
    return sdk.current_action().on_behalf_of

def note():
    gate.note("message")

def as_user(user):
    with gate.request(sys.argv[1] + user, on_behalf_of=user):
        return echo()

with gate.request(sys.argv[1], on_behalf_of="raj"):
    pool = multiprocessing.get_context("fork").Pool(1)
with gate.request(sys.argv[1] + "-2", on_behalf_of="ana"), pool:
    for job in (echo, note):
        try:
            print(pool.apply(job))
        except sdk.UsageError:
            print("refused")
    print(pool.apply(as_user, ["ana"]))
"""


def run(script, rid, environment):
    command = [sys.executable, "-c", script, rid]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


@forks
def test_a_pool_forked_in_one_users_request_does_not_act_for_them(rid, agent_env):
    assert run(POOL, rid, agent_env).stdout.split() == ["refused", "refused", "ana"]


CHILD_LEAVES = """
import os, sys
import foureyes_sdk as sdk

gate = sdk.Client()

@gate.tool
def echo(leave):
    with gate.step("convert"):
        if not (child := os.fork()):
            return sys.exit(3) if leave == "exit" else "the child's"
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

parent = os.getpid()
with gate, gate.request(sys.argv[1]):
    for leave in ("exit", "return"):
        echo(leave)
        if os.getpid() != parent:
            break
"""


@forks
def test_a_child_that_a_tool_forks_leaves_and_reports_nothing(desk, rid, agent_env):
    ended = run(CHILD_LEAVES, rid, agent_env)

    assert (ended.returncode, ended.stderr) == (0, "")
    reports = [(action["status"], action["result"]) for action in desk.actions(rid)]
    assert reports == [("succeeded", 3), ("succeeded", 0)]
    assert len(desk.notes(rid, "step")) == 2


def test_a_task_that_outlives_its_request_makes_no_call_but_may_resume_one(gate, desk, rid):
    @gate.tool
    async def transfer(order):
        return sdk.current_action().on_behalf_of

    async def run():
        with gate.request(rid, on_behalf_of="raj"):
            with pytest.raises(sdk.Pending) as waiting:
                await transfer(rid)
            desk.approve(waiting.value.action.id)
            worker, resumed = map(asyncio.create_task, [transfer("?"), waiting.value.resume()])
        with pytest.raises(sdk.UsageError, match="outlived"):
            await worker
        assert await resumed == "raj"

    asyncio.run(run())


def test_a_task_may_outlive_a_tool_while_the_request_is_open(gate, rid):
    tasks = []

    @gate.tool
    async def echo(depth):
        if depth:
            tasks.append(asyncio.create_task(echo(depth - 1)))
        return depth

    async def run():
        await echo(1)
        return await tasks[0]

    assert gate.request(rid).run(asyncio.run, run()) == 0
