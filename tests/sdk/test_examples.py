"""The examples and the snippets in the docs, run against the examples' own policy."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import threading

import mcp
import pytest

from tests.conftest import missing
from tests.sdk.desk import Desk
from tests.sdk.runtimes import bank, with_langchain, with_openai_agents, with_pydantic_ai
from tests.support.pages import ROOT, snippets


@pytest.fixture
def site(shop, server, rid, monkeypatch):
    """A tenant of its own, which this process's environment points to."""
    site = shop.for_tenant(rid)
    site.apply((ROOT / "examples/policy.yaml").read_text())
    environment = site.environment(
        FOUREYES_URL=server.url,
        FOUREYES_TOKEN=site.token("agent:support-bot"),
    )
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(ROOT)
    return site


@pytest.fixture
def mei(site, server):
    mei = Desk(server.url, site.token("user:mei"))
    yield mei
    mei.http.close()


@pytest.fixture
def edits(mei):
    """Mei cuts every waiting refund to 300. Gives the ids of those that she has."""
    ids, done = [], threading.Event()

    def review():
        while not done.wait(0.05):
            for action in mei.send("GET", "/approvals")["items"]:
                ids.append(action["id"])
                mei.approve(action["id"], amount=300)

    reviewer = threading.Thread(target=review)
    reviewer.start()
    yield ids
    done.set()
    reviewer.join()


@pytest.mark.parametrize(
    ("program", "example"),
    [
        ("python", "plain_python.py"),
        ("python", "openai_agent.py"),
        ("python", "pydantic_ai_agent.py"),
        ("python", "mcp_agent.py"),
        ("python", "langchain_agent.py"),
        ("sh", "curl.sh"),
        ("java", "Refund.java"),
    ],
)
def test_an_example_pays_the_edited_amount_once(mei, edits, program, example):
    for needed in {"sh": ["curl", "jq"], "java": ["javac"]}.get(program, []):
        if not shutil.which(needed):
            missing(f"{needed} is not installed")

    ended = subprocess.run([program, f"examples/{example}"], capture_output=True, text=True)

    assert ended.returncode == 0 and "Unclosed" not in ended.stderr, ended.stderr
    assert re.findall(r"paid (\d+)", ended.stdout) == ["300"]
    assert [mei.action(id)["status"] for id in edits] == ["succeeded"]


def test_the_commands_that_run_and_approve_an_example(mei):
    if not shutil.which("curl"):
        missing("curl is not installed")
    start, approve = snippets("docs/integrations.md", "sh")

    with subprocess.Popen(["sh", "-ec", start], stdout=subprocess.PIPE, text=True) as example:
        waiting = next(line for line in example.stdout if line.startswith("waiting"))
        subprocess.run(["sh", "-ec", approve], env=os.environ | {"ACTION_ID": waiting.split()[-1]})

        assert "paid 800" in example.stdout.read()


@pytest.mark.parametrize(("page", "reviews"), [("docs/sdk.md", 1), ("sdk/README.md", 0)])
def test_the_sdk_snippets_run_in_order(mei, edits, page, reviews):
    names = {}
    for snippet in snippets(page, "python"):
        exec(snippet, names)
    names["gate"].close()

    assert [mei.action(id)["result"] for id in edits] == [{"refunded": 300}] * reviews


TURNS = [[("call-1", {"order_id": "A1", "amount": 800})]]


@pytest.mark.parametrize(
    ("number", "runtime", "model"),
    [
        (0, with_langchain, with_langchain.Scripted(turns=TURNS)),
        (1, with_openai_agents, with_openai_agents.scripted(TURNS)),
        (2, with_pydantic_ai, with_pydantic_ai.scripted(TURNS)),
    ],
    ids=["langchain", "openai_agents", "pydantic_ai"],
)
def test_a_framework_snippet_pays_the_edited_amount(edits, number, runtime, model):
    names = {"model": model, "refund_order": runtime.refund_order}

    with asyncio.Runner():  # `run_sync` would otherwise make a loop, and never close it.
        exec(snippets("docs/integrations.md", "python")[number], names)
    names["gate"].close()

    assert bank.payments() == [("A1", 300)]


def test_the_host_configuration_starts_a_gateway(site):
    [snippet] = snippets("docs/integrations.md", "json")
    shop = json.loads(snippet)["mcpServers"]["shop"] | {"env": dict(os.environ)}

    async def listed():
        async with mcp.Client(mcp.StdioServerParameters(**shop)) as client:
            return [tool.name for tool in (await client.list_tools()).tools]

    assert asyncio.run(listed()) == ["get_order", "refund_order"]


def test_the_n8n_workflow_pays_only_after_a_claim():
    text = (ROOT / "examples/n8n_workflow.json").read_text()
    workflow = json.loads(text)
    nodes = {node["name"]: node for node in workflow["nodes"]}
    edges = [
        (source, output, target["node"])
        for source, links in workflow["connections"].items()
        for output, targets in enumerate(links["main"])
        for target in targets
    ]

    assert {target for _, _, target in edges} == nodes.keys() - {"Start"}
    assert set(re.findall(r"\$\('([^']+)'\)", text)) <= nodes.keys()
    assert [edge for edge in edges if edge[2] in ("May run?", "Pay")] == [
        ("Claim", 0, "May run?"),
        ("May run?", 0, "Pay"),
    ]
    assert "$json.execute === true" in json.dumps(nodes["May run?"])
    # By default n8n follows a redirect, even to a sign-in page, and waits out the whole lease.
    paying = nodes["Pay"]["parameters"]["options"]
    assert paying["redirect"]["redirect"]["followRedirects"] is False
    assert paying["timeout"] < 300_000
    assert not nodes["Pay"].get("retryOnFail")
    # Or an answer of `[]` would end the workflow before its report.
    assert paying["response"]["response"]["fullResponse"]
    # n8n refuses to evaluate the first, and the second holds the payment's credentials.
    assert not re.search(r"\.arguments|\$json\.error(?!\.message)", text)
