"""DBOS: a workflow of one step. An approval is a message that the workflow waits for."""

import asyncio
import time

import uvloop
from dbos import DBOS, DBOSClient, SetWorkflowID

from benchmarks.driving import SETTLE_SECONDS, Run, Values, expect, fresh_id, options, values


@DBOS.step()
async def tool(_arguments: Values) -> tuple[Values, float]:
    return values(), time.monotonic()


@DBOS.workflow()
async def call(arguments: Values, gated: bool) -> tuple[Values, float]:
    expect(not gated or await DBOS.recv_async("vote", timeout_seconds=30), "no vote")
    return await tool(arguments)


@DBOS.step()
def blocking_tool(_arguments: Values) -> Values:
    return values()


@DBOS.workflow()
def blocking_call(arguments: Values) -> Values:
    return blocking_tool(arguments)


async def main() -> None:
    given = options()
    settings = {"system_database_url": given.target, "sys_db_pool_size": 20}
    DBOS(config={"name": "bench", "enable_otlp": False, "log_level": "ERROR", **settings})
    DBOS.launch()
    reviewer = DBOSClient(system_database_url=given.target)

    async def approved(_client: int) -> float | None:
        with SetWorkflowID(workflow := fresh_id()):
            handle = await DBOS.start_workflow_async(call, values(), True)
        if given.work == "wake":
            await asyncio.sleep(SETTLE_SECONDS)
        voted = time.monotonic()
        await reviewer.send_async(workflow, True, "vote")
        _, started = await handle.get_result()
        return started - voted if given.work == "wake" else None

    async def automatic(_client: int) -> None:
        expect(await call(values(), False), "no result")

    if given.work == "automatic-threads":
        Run(given).threads(lambda: expect(blocking_call(values()), "no result"))
    else:
        await Run(given).tasks(automatic if given.work == "automatic" else approved)
    reviewer.destroy()
    DBOS.destroy()


uvloop.run(main())
