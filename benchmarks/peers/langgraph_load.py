"""LangGraph with synchronous PostgreSQL checkpoints. An approval is an interrupt and a resume."""

import asyncio
import os
import time
from typing import Any, TypedDict

import uvloop
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.driving import SETTLE_SECONDS, Run, Values, expect, fresh_id, options, values


class State(TypedDict, total=False):
    arguments: Values
    result: Values
    started: float


async def gate(_state: State) -> State:
    expect(interrupt("approve?"), "no vote")
    return {}


async def tool(_state: State) -> State:
    return {"result": values(), "started": time.monotonic()}


async def main() -> None:
    os.environ["LANGSMITH_TRACING"] = "false"
    given = options()
    nodes = [tool] if given.work == "automatic" else [gate, tool]
    graph = StateGraph(State).add_sequence(nodes).add_edge(START, nodes[0].__name__)
    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(given.target, min_size=32, kwargs=settings, open=False) as pool:
        await AsyncPostgresSaver(pool).setup()
        agent, reviewer = (graph.compile(checkpointer=AsyncPostgresSaver(pool)) for _ in range(2))

        async def step(_client: int) -> float | None:
            thread: Any = {"configurable": {"thread_id": fresh_id()}}
            state = await agent.ainvoke({"arguments": values()}, thread, durability="sync")
            if given.work == "wake":
                await asyncio.sleep(SETTLE_SECONDS)
            voted = time.monotonic()
            if given.work != "automatic":
                state = await reviewer.ainvoke(Command(resume=True), thread, durability="sync")
            expect(state["result"], "no result")
            return state["started"] - voted if given.work == "wake" else None

        await Run(given).tasks(step)


uvloop.run(main())
