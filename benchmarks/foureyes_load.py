"""Load on a foureyes server, over plain HTTP or through the async SDK.

The tokens come from BENCH_AGENT and BENCH_REVIEWER.
"""

import asyncio
import os
import random
import time
from typing import Any
from urllib.parse import urlsplit

import msgspec
import uvloop

from benchmarks.driving import BATCH, SETTLE_SECONDS, Run, expect, fresh_id, options, values
from benchmarks.workload import APPROVED_TOOL, AUTOMATIC_TOOL

USERS = 1000


class Connection:
    """HTTP/1.1 and no more, since the client shares two cores with what it measures."""

    def __init__(self, url: str, token: str) -> None:
        self._address = urlsplit(url)
        self._headers = f"host: {self._address.netloc}\r\nauthorization: Bearer {token}\r\n"
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, path: str, body: Any = None) -> Any:
        if self._streams is None:
            self._streams = await asyncio.open_connection(
                self._address.hostname, self._address.port
            )
        reader, writer = self._streams
        method, content = ("GET", b"") if body is None else ("POST", msgspec.json.encode(body))
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}content-length: {len(content)}\r\n\r\n"
        writer.write(head.encode() + content)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.partition("content-length: ")[2].partition("\r")[0])
        answer = msgspec.json.decode(await reader.readexactly(length))
        expect(head[9] == "2", answer)
        return answer


class Agent:
    def __init__(self, url: str) -> None:
        self._agent = Connection(url, os.environ["BENCH_AGENT"])
        self.reviewer = Connection(url, os.environ["BENCH_REVIEWER"])

    async def automatic(self) -> None:
        await self._run(await self._propose(AUTOMATIC_TOOL))

    async def approved(self, settle_seconds: float = 0) -> float:
        """Propose, claim and wait, vote, report. Gives the time from vote to start."""
        action = await self._propose(APPROVED_TOOL)
        voting = asyncio.ensure_future(self.vote(action["id"], settle_seconds))
        claim = {"arguments": action["arguments"], "wait": 30}
        action = await self._agent.send(f"/v1/actions/{action['id']}/claim", claim)
        started = time.monotonic()
        await self._run(action)
        return started - await voting

    async def vote(self, action_id: str, settle_seconds: float = 0) -> float:
        await asyncio.sleep(settle_seconds)
        voted, vote = time.monotonic(), {"decision": "approve", "revision": 1}
        await self.reviewer.send(f"/v1/actions/{action_id}/votes", vote)
        return voted

    async def notes(self) -> None:
        shared = {"type": "step", "request_id": fresh_id()}
        events = [{"id": fresh_id(), "body": values(), **shared} for _ in range(BATCH)]
        answer = await self._agent.send("/v1/events", {"events": events})
        expect(answer["recorded"] == BATCH, answer)

    async def _propose(self, tool: str) -> Any:
        user = f"u{random.randrange(USERS)}"
        ids = {"request_id": fresh_id(), "idempotency_key": fresh_id(), "on_behalf_of": user}
        call = {"tool": tool, "arguments": values(), "facts": {"owner": user}, "claim": True}
        return await self._agent.send("/v1/actions", call | ids)

    async def _run(self, action: Any) -> None:
        expect(action["execute"], action)
        report = {"claim_id": action["claim_id"], "outcome": "succeeded", "result": values()}
        await self._agent.send(f"/v1/actions/{action['id']}/result", report)


def through_the_sdk(url: str, work: str, agents: list[Agent]) -> Any:
    from foureyes_sdk import Client, Pending

    gate = Client(url, os.environ["BENCH_AGENT"])
    name = AUTOMATIC_TOOL if work == "sdk-automatic" else APPROVED_TOOL
    settle_seconds, started = SETTLE_SECONDS * (work == "sdk-wake"), [0.0]

    @gate.tool(name=name, wait=0, ignore=["user"], facts=lambda user: {"owner": user})
    async def tool(user: str, **_arguments: Any) -> Any:
        started[0] = time.monotonic()
        return values()

    async def step(client: int) -> float | None:
        user = f"u{random.randrange(USERS)}"
        with gate.request(fresh_id(), on_behalf_of=user):
            try:
                expect(await tool(user, **values()), "no result")
            except Pending as pending:
                vote = agents[client].vote(pending.action.id, settle_seconds)
                _, voted = await asyncio.gather(pending.resume(30), vote)
                return started[0] - voted if settle_seconds else None
        return None

    return step


async def main() -> None:
    given = options()
    agents = [Agent(given.target) for _ in range(given.clients)]

    async def step(client: int) -> float | None:
        if given.work == "wake":
            return await agents[client].approved(SETTLE_SECONDS)
        await getattr(agents[client], given.work)()
        return None

    if given.work.startswith("sdk-"):
        step = through_the_sdk(given.target, given.work, agents)
    await Run(given, BATCH if given.work == "notes" else 1).tasks(step)


if __name__ == "__main__":
    uvloop.run(main())
