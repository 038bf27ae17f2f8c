"""Load on a foureyes server, over plain HTTP or through the async SDK.

The tokens come from BENCH_AGENT, BENCH_REVIEWER and BENCH_SESSION. Clients are dealt out among
the servers, whose URLs are joined by commas.
"""

import asyncio
import os
import random
import re
import time
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
import uvloop

from benchmarks.driving import BATCH, SETTLE_SECONDS, Run, expect, fresh_id, options, values
from benchmarks.workload import APPROVED_TOOL, AUTOMATIC_TOOL

USERS = 1000
FORM_TYPE = "application/x-www-form-urlencoded"


class Connection:
    """HTTP/1.1 and no more, since the client shares two cores with what it measures."""

    def __init__(self, url: str, credentials: str) -> None:
        self._address = urlsplit(url)
        self._headers = f"host: {self._address.netloc}\r\n{credentials}\r\n"
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, path: str, body: Any) -> Any:
        return msgspec.json.decode(await self.exchange("POST", path, msgspec.json.encode(body)))

    async def exchange(self, method: str, path: str, content: bytes = b"") -> bytes:
        if self._streams is None:
            self._streams = await asyncio.open_connection(
                self._address.hostname, self._address.port
            )
        reader, writer = self._streams
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}content-length: {len(content)}\r\n\r\n"
        writer.write(head.encode() + content)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.partition("content-length: ")[2].partition("\r")[0])
        answer = await reader.readexactly(length)
        expect(head[9] in "23", answer)
        return answer


class Agent:
    def __init__(self, url: str) -> None:
        self._agent = Connection(url, f"authorization: Bearer {os.environ['BENCH_AGENT']}")
        self.reviewer = Connection(url, f"authorization: Bearer {os.environ['BENCH_REVIEWER']}")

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


class AgentWithOperator(Agent):
    """Its reviewer opens the action's page in the dashboard, and sends the form that approves."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        cookie = f"cookie: foureyes_session={os.environ['BENCH_SESSION']}"
        self._browser = Connection(url, f"{cookie}\r\ncontent-type: {FORM_TYPE}")

    async def vote(self, action_id: str, settle_seconds: float = 0) -> float:
        page = (await self._browser.exchange("GET", f"/actions/{action_id}")).decode()
        hidden = re.findall(r'name="(csrf|revision|shown)" value="([^"]*)"', page)
        form = urlencode({**dict(hidden), "decision": "approve"}).encode()
        await asyncio.sleep(settle_seconds)
        voted = time.monotonic()
        await self._browser.exchange("POST", f"/actions/{action_id}/votes", form)
        return voted


def through_the_sdk(url: str, work: str, agents: list[Agent]) -> Any:
    from foureyes_sdk import Client, Pending

    gate = Client(url, os.environ["BENCH_AGENT"])
    name = AUTOMATIC_TOOL if work == "sdk-automatic" else APPROVED_TOOL
    settle_seconds, started = SETTLE_SECONDS * work.endswith("wake"), [0.0]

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
    urls = given.target.split(",")
    kind = AgentWithOperator if given.work == "page-wake" else Agent
    agents = [kind(urls[client % len(urls)]) for client in range(given.clients)]

    async def step(client: int) -> float | None:
        if given.work == "wake":
            return await agents[client].approved(SETTLE_SECONDS)
        await getattr(agents[client], given.work)()
        return None

    if given.work.startswith(("sdk-", "page-")):
        step = through_the_sdk(urls[0], given.work, agents)
    await Run(given, BATCH if given.work == "notes" else 1).tasks(step)


if __name__ == "__main__":
    uvloop.run(main())
