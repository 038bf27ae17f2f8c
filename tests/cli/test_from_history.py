"""`policy init --from-history`."""

import json
import re

import pytest
from typer.testing import CliRunner

from authz.policy_reader import read_policy
from foureyes.cli.main import app
from foureyes.errors import Invalid
from foureyes.service.policy.proposals import names
from tests.support.pages import shell, snippets


def accepted(text):
    return re.sub(r"(?m)^( +)#\? ", r"\1", re.sub(r"high  #\? ", "", text))


def chat(name, words, *calls):
    messages = [{"role": "user", "content": words}]
    for tool, arguments, result in calls:
        call = {"function": {"name": tool, "arguments": arguments}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "content": json.dumps(result) if result else "Error"})
    return {"id": name, "messages": messages}


def moved(number, *, looks_up=True, courier="C7"):
    order = {"order_id": f"A{number}", "city": "Graz", "courier_id": "C7"}
    asked = {"order_id": order["order_id"]}
    change = ("reroute", asked | {"courier_id": courier}, order | {"city": "Linz"})
    words = f"请把订单A{number}改寄到Linz，快递C7"
    return chat(f"c{number}", words, *[("get_order", asked, order)] * looks_up, change)


@pytest.fixture
def recording(tmp_path):
    chats = [moved(1), moved(2), moved(3, looks_up=False), moved(4, courier="C70")]
    chats.append(chat("c5", "Hello", ("invented_tool", {}, None)))
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    return tmp_path / "chats.jsonl"


def init(*arguments):
    return CliRunner().invoke(app, ["policy", "init", *map(str, arguments)], catch_exceptions=False)


def test_each_proposal_has_its_count_and_does_nothing_until_it_is_accepted(recording):
    done = init("--from-history", recording)

    before, after = (read_policy(text).file.tools for text in (done.stdout, accepted(done.stdout)))
    assert [(t.risk, t.business_id, t.facts, t.grounded) for t in before.values()] == [
        ("high", None, {}, [])
    ] * 2
    assert {name: tool.risk for name, tool in after.items()} == {
        "get_order": "read",
        "reroute": "medium",
    }
    write = after["reroute"]
    assert write.business_id == "args.order_id"
    assert write.facts["order"].sources == ["get_order", "reroute"]
    assert write.facts["order"].where == "result.order_id == args.order_id"
    assert [(each.path, each.then) for each in write.grounded] == [
        ("order_id", "deny"),
        ("courier_id", "review"),
    ]
    for count in ("change after 3 of 4", "At hand for 3 of 4", "Held in 4 of 4", "Held in 3 of 4"):
        assert count in done.stdout
    assert "invented_tool was called but never worked" in done.stderr


def test_imported_conversations_give_what_their_file_gives(new_site, recording):
    site = new_site("sqlite")
    command = ("policy", "init", "--from-history")
    assert "No call was imported" in site.cli(*command, check=False).stderr

    site.cli("import", recording, "--agent", "bot")

    assert site.cli(*command).stdout == init("--from-history", recording, "--agent", "bot").stdout
    site.close()


def test_a_bad_conversation_is_named(recording):
    recording.write_text(recording.read_text() + '\n{"messages": 3}')

    with pytest.raises(Invalid, match="line 6: messages"):
        init("--from-history", recording)


@pytest.mark.parametrize("name", ["airline", "retail", "telecom"])
def test_no_write_of_a_real_agent_is_proposed_as_a_read(shared, name):
    text = init("--from-history", shared / f"recordings/{name}.jsonl").stdout

    tools = read_policy(accepted(text)).file.tools
    harmless = ("get_", "find_", "search_", "list_", "calculate", "transfer_to_human")
    for tool_name, tool in tools.items():
        assert (tool.risk == "read") == tool_name.startswith(harmless), tool_name
        assert tool.risk == "read" or (tool.business_id and tool.facts and tool.grounded), tool_name


@pytest.mark.parametrize(
    ("tool", "reads"),
    [
        *(("get_refund", True), ("orders.list", True), ("lookUpOrder", True), ("查询订单", True)),
        *(("get_or_create_user", False), ("check_in", False), ("update_list", False)),
        *(("查询并取消订单", False), ("forget_user", False)),
    ],
)
def test_a_name_sounds_like_a_read_only_if_it_does_nothing_else(tool, reads):
    assert names.sounds_like_read(tool) is reads


def test_the_page_shows_what_the_command_writes(shared, sqlite_tenant, tmp_path):
    (tmp_path / "retail.jsonl").symlink_to(shared / "recordings/retail.jsonl")

    shell(sqlite_tenant, *snippets("docs/from-history.md", "sh"), folder=tmp_path)

    assert snippets("docs/from-history.md", "text")[0] in (tmp_path / "policy.yaml").read_text()
