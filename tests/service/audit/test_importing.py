"""Importing recorded conversations."""

import io
import json
import tracemalloc
from decimal import Decimal

import pytest

from foureyes.errors import Conflict, Invalid
from foureyes.service.actions.queries import all_events
from foureyes.service.audit.imports import conversations, importing, recordings
from foureyes.service.audit.imports.importing import import_conversations
from foureyes.service.audit.imports.recordings import pieces
from foureyes.service.policy.simulation import Candidate, simulate
from foureyes.service.privacy import legal_holds
from foureyes.service.privacy.erasure import ErasureInput, erase_now
from projections.filters import EventFilter
from tests.support.pages import snippets
from tests.support.site import POLICY


def call(name="get_order", arguments="{}", id="c"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def asks(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def answers(content, id="c"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def chat(*messages, id="chat"):
    return {"id": id, "messages": [{"role": "user", "content": "退款, please"}, *messages]}


def lines(*conversations):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in conversations)


def load(shop, content, agent="bot"):
    file = io.BufferedReader(io.BytesIO(content.encode() if isinstance(content, str) else content))
    return import_conversations(shop.site.service, shop.site.operator, pieces(file), agent)


def trace(shop, **wanted):
    return shop.read(lambda reader: list(all_events(reader, EventFilter(**wanted))))


def calls_in(shop):
    return [
        (each["tool"], each["data"]["status"], each["payload"]["body"].get("result"))
        for each in trace(shop, type="tool_call")
    ]


def test_the_documented_conversation_is_found_by_its_ids(any_shop):
    load(any_shop, snippets("docs/importing.md", "json")[0])

    intent, refund, message = trace(any_shop, request_id="chat-1")
    assert (intent["type"], refund["type"], message["type"]) == ("intent", "tool_call", "message")
    assert intent["payload"] == {"body": {"text": "Please refund order A1."}}
    assert (refund["business_id"], refund["related_ids"]) == ("A1", ("raj", "R7"))
    assert (refund["on_behalf_of"], refund["data"]["occurred_at"]) == (
        "raj",
        "2026-03-01T09:30:00Z",
    )
    assert trace(any_shop, business_id="R7") == [intent, refund]


@pytest.mark.parametrize("late_id", ["A1", "R7"])
def test_ids_that_a_later_policy_takes_are_held_and_erased(any_shop, late_id):
    site, refund = any_shop.site, call("refund_order", '{"order_id": "B2", "amount": 5}')
    site.apply("tools: {refund_order: {risk: high}}")
    load(any_shop, snippets("docs/importing.md", "json")[0])
    load(any_shop, lines(chat(asks(refund), answers("ok"))))
    site.apply(POLICY)
    site.apply(f"{POLICY}# The ids are taken as before.\n")
    any_shop.propose("refund_order", {"order_id": "C3", "amount": 5}, request_id="chat-1")
    wanted = ErasureInput(business_id=late_id, reason="Ticket 12")

    hold = legal_holds.LegalHoldInput(id="A1", reason="Case 4")
    assert site.write(lambda t: legal_holds.place_legal_hold(t, hold))["events"] == 3
    with pytest.raises(Conflict, match="legal hold"):
        erase_now(site.service, site.operator, wanted)
    site.write(lambda t: legal_holds.lift_legal_hold(t, "A1"))
    plan = erase_now(site.service, site.operator, wanted)

    assert (plan["payloads"], plan["notes"], plan["other_actions"]) == (3, 3, 1)
    assert [each["erased"] for each in trace(any_shop, type="tool_call")] == [True, False]


@pytest.mark.parametrize("as_0_1_0_stored_it", [False, True])
def test_each_of_an_imported_calls_100_orders_finds_it(any_shop, monkeypatch, as_0_1_0_stored_it):
    site, ids_of_call = any_shop.site, conversations.ids_of_call
    site.apply("tools: {ship: {risk: low, business_id: args.orders}}")
    if as_0_1_0_stored_it:
        monkeypatch.setattr(
            conversations, "ids_of_call", lambda *given: ("N0", ids_of_call(*given)[1][:32])
        )
    orders = json.dumps({"orders": [f"N{number}" for number in range(100)]})
    load(any_shop, lines(chat(asks(call("ship", orders)), answers("ok"))))
    assert bool(trace(any_shop, business_id="N99")) != as_0_1_0_stored_it

    erase_now(site.service, site.operator, ErasureInput(business_id="N99", reason="Ticket 12"))

    assert [each["erased"] for each in trace(any_shop, type="tool_call")] == [True]


def test_a_second_run_adds_only_what_is_new(any_shop):
    first = chat(asks(call()), answers("ok"))
    nameless = {"messages": first["messages"]}
    assert load(any_shop, lines(first, nameless))["recorded"] == 4

    again = load(any_shop, lines(nameless, first))
    grown = load(any_shop, lines(chat(*first["messages"][1:], {"role": "user", "content": "Bye"})))
    namesake = load(
        any_shop, lines({"id": "chat", "messages": [{"role": "user", "content": "Hi"}]})
    )

    assert (again["recorded"], again["duplicates"]) == (0, 4)
    assert (grown["recorded"], namesake["recorded"]) == (1, 1)


def test_nameless_conversations_that_begin_alike_are_each_recorded_whole(shop):
    alike = [{"messages": chat(asks(call()), answers(result))["messages"]} for result in "ab"]

    assert load(shop, lines(*alike))["recorded"] == 4


def test_calls_in_another_form_are_neither_taken_for_text_nor_ignored(shop):
    forms = {
        "tool_use": {"content": [{"type": "tool_use", "name": "a", "input": {}}]},
        "tool-call": {"content": [{"type": "tool-call", "toolName": "a"}]},
        "tool-a": {"content": "Done.", "parts": [{"type": "tool-a"}]},
        "toolUse": {"content": [{"toolUse": {"name": "a"}}]},
        "functionCall": {"parts": [{"functionCall": {"name": "a"}}]},
        "toolCalls": {"content": None, "toolCalls": [call()]},
        "tool_calls": {"content": "", "additional_kwargs": {"tool_calls": [call()]}},
        "server_tool_use": {"content": {"type": "server_tool_use", "name": "a"}},
    }

    done = load(shop, lines(*(chat({"role": "assistant", **each}) for each in forms.values())))

    assert [each["message"].split("`")[1] for each in done["errors"]] == list(forms)
    assert done["recorded"] == 0


def test_no_agent_is_made_up_for_a_tenant_that_names_none(sqlite_tenant, tmp_path):
    (tmp_path / "chats.jsonl").write_text('{"messages": [{"role": "user", "content": "Hello."}]}')
    misspelt = f"{sqlite_tenant.tenant}-x"

    run = sqlite_tenant.cli("import", tmp_path / "chats.jsonl", "--tenant", misspelt, check=False)

    assert run.returncode == 1 and f"no policy of the tenant {misspelt}" in run.stderr


def test_text_under_another_key_is_not_ignored(shop):
    done = load(shop, lines({"messages": [{"role": "user", "text": "Refund A1."}]}))

    assert "has no `content`" in done["errors"][0]["message"]


def test_what_only_looks_like_a_call_is_recorded(shop):
    kept_twice = asks(call()) | {"toolCalls": [call()]}
    hammers = answers([{"type": "tool-box", "tool_use": ["nails"]}])

    done = load(shop, lines(chat(kept_twice, hammers)))

    assert (done["bad"], done["tool_calls"]) == (0, 1)


@pytest.mark.parametrize("id", ["", None, "same"])
def test_results_pair_by_order_where_ids_are_empty_or_reused(shop, id):
    unanswered = asks(call("a", id=id))
    two = [asks(call("b", id=id), call("c", id=id)), answers("", id), answers("Error: no", id)]

    load(shop, lines(chat(unanswered, *two, asks(call("b", id=id)), answers("again", id))))

    assert calls_in(shop) == [
        ("a", "unknown", None),
        ("b", "succeeded", ""),
        ("c", "failed", "Error: no"),
        ("b", "succeeded", "again"),
    ]


def test_results_pair_by_id_in_any_order_and_none_is_lost(shop):
    old_style = {"role": "assistant", "function_call": {"name": "c", "arguments": ""}}
    parts = [{"type": "text", "text": "Error: B"}]
    messages = [asks(call("a", id="1"), call("b", id="2")), answers(parts, "2"), answers("A", "1")]

    load(
        shop,
        lines(
            chat(*messages, answers("stray", "9"), old_style, {"role": "function", "content": "C"})
        ),
    )

    assert calls_in(shop) == [
        ("a", "succeeded", "A"),
        ("b", "failed", parts),
        ("c", "succeeded", "C"),
    ]
    assert [each["payload"]["body"] for each in trace(shop, type="message")] == [{"text": "stray"}]


def test_awkward_values_are_kept_exactly(shop):
    exact = '{"order_id": 1847203958172634113, "x": 1.123456789012345678}'
    messages = [asks(call(arguments=exact), call(arguments="{oops")), answers("\x00\ud83d")]

    load(shop, json.dumps([chat(*messages) | {"created": 1772357400.5}]))

    good, broken = trace(shop, type="tool_call")
    assert good["business_id"] == "1847203958172634113"
    assert good["payload"]["body"]["arguments"]["x"] == Decimal("1.123456789012345678")
    assert good["payload"]["body"]["result"] == "\x00\ud83d"
    assert good["data"]["occurred_at"] == "2026-03-01T09:30:00.500000Z"
    assert broken["payload"]["body"] == {"arguments": "{oops"}


TWO = [chat(asks(call()), answers('] "é" \\'), id=1), chat(id=2) | {"n": [1.5e3, True, None]}]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff\r\n" + lines(*TWO).replace("\n", "\r\n\r\n"),
        lines(*TWO).rstrip(),
        json.dumps(TWO),
        "\ufeff" + json.dumps(TWO, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(each, indent=2) for each in TWO),
    ],
)
@pytest.mark.parametrize("chunk", [1, 7, 65536])
def test_every_form_of_file_gives_the_same_conversations(content, chunk, monkeypatch):
    monkeypatch.setattr(recordings, "CHUNK_CHARACTERS", chunk)

    found = pieces(io.BufferedReader(io.BytesIO(content.encode())))

    assert [piece.parse() for piece in found] == TWO


def test_a_bare_list_of_messages_is_one_conversation(shop):
    assert load(shop, lines(*(each["messages"] for each in TWO)))["conversations"] == 2


def test_bad_lines_are_named_and_the_rest_is_recorded(shop):
    bad = b'{"messages": [\n\n{"id": 3}\n"caf\xe9"\n{"messages": [{"content": "x"}]}\n7\n'

    done = load(shop, lines(TWO[0]).encode() + bad + lines(TWO[1]).encode())

    assert (done["conversations"], done["bad"]) == (2, 5)
    causes = {2: "Not valid JSON", 4: "messages: missing", 5: "UTF-8", 6: "0.role", 7: "object"}
    assert [each["line"] for each in done["errors"]] == list(causes)
    assert all(causes[each["line"]] in each["message"] for each in done["errors"])


@pytest.mark.parametrize(
    ("end", "cause"), [('{"id": oops}]', "not valid JSON"), ("", "cut off"), ("[" * 9999, "deep")]
)
def test_a_broken_array_is_read_up_to_the_line_that_it_names(shop, end, cause):
    done = load(shop, f"[\n{json.dumps(TWO[0])},\n{end}")

    assert (done["conversations"], done["errors"][0]["line"]) == (1, 3)
    assert cause in done["errors"][0]["message"]


def test_a_large_array_is_read_in_little_memory():
    one = json.dumps(chat({"role": "user", "content": "x" * 5000}))
    file = io.BufferedReader(io.BytesIO(f"[{','.join([one] * 2000)}]".encode()))
    tracemalloc.start()
    count, (_, peak_bytes) = sum(1 for _ in pieces(file)), tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert count == 2000
    assert peak_bytes < 2 << 20


def test_an_import_takes_the_lock_briefly_while_others_write(shop, monkeypatch):
    sizes, record = [], importing.RecordNotes
    monkeypatch.setattr(importing, "RecordNotes", lambda o, n: sizes.append(len(n)) or record(o, n))
    text = lines(*(chat(id=number) for number in range(45)))

    def beside_a_writer():
        shop.propose("add_tag", {})
        yield from pieces(io.BufferedReader(io.BytesIO(text.encode())))

    import_conversations(shop.site.service, shop.site.operator, beside_a_writer(), "bot")
    load(shop, text, "other")

    assert sizes == [20, 20, 5, 45]


def test_the_agent_is_not_guessed(shop):
    with pytest.raises(Invalid, match="several agents: bot, other"):
        load(shop, lines(chat()), agent=None)


def test_the_command_names_a_bad_line_and_fails(shop, tmp_path):
    (file := tmp_path / "chats.jsonl").write_text(lines(TWO[0]) + "{oops\n", "utf-8")

    done = shop.site.cli("import", file, "--agent", "bot", "--json", check=False)

    assert (done.returncode, json.loads(done.stdout)["recorded"]) == (1, 2)
    assert "chats.jsonl, line 2: Not valid JSON" in done.stderr


def test_a_misspelt_agent_imports_nothing(shop):
    with pytest.raises(Invalid, match="Did you mean 'bot'"):
        load(shop, lines(chat()), agent="bott")

    assert trace(shop, request_id="chat") == []


def test_a_simulation_says_how_many_calls_had_no_time(shop):
    dated = chat(asks(call()), id="dated") | {"timestamp": "2026-03-01T09:30:00Z"}
    load(shop, lines(dated, chat(asks(call()), asks(call()))))

    found = shop.read(simulate, Candidate(text=POLICY))

    assert (found["imported"], found["undated"]) == (3, 2)


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        (f"```json\n{json.dumps(TWO, indent=2)}\n```", ["Remove this line", "Remove the text"]),
        (json.dumps(TWO, indent=2).encode("utf-16"), ["Save it as UTF-8"]),
    ],
    ids=["fenced", "utf-16"],
)
def test_one_fault_of_a_whole_array_is_not_blamed_on_each_line(shop, content, causes):
    done = load(shop, content)

    assert done["recorded"] == 0
    for error, cause in zip(done["errors"], causes, strict=True):
        assert cause in error["message"]


@pytest.mark.parametrize("stray", ["```json", "# March", "// March"])
def test_a_fence_or_a_comment_is_named(shop, stray):
    done = load(shop, f"{stray}\n{lines(chat())}")

    [error] = done["errors"]
    assert (done["conversations"], error["line"]) == (1, 1) and "Remove this" in error["message"]


OWN_ORDER = POLICY.replace(
    "{risk: low}", "{risk: low, rules: [{name: own, when: facts.owner != user, then: deny}]}"
)


def tagging(user=None, facts=None, answered=True):
    made = call("add_tag") | ({"facts": facts} if facts else {})
    return lines(chat(asks(made), *[answers("ok")] * answered) | {"on_behalf_of": user})


def test_facts_that_a_second_import_adds_are_recorded_and_simulated_once(any_shop):
    load(any_shop, tagging())
    with_facts = tagging("raj", {"owner": "eve"})

    second, again, first_again = (load(any_shop, each) for each in (with_facts,) * 2 + (tagging(),))

    total = any_shop.simulate(OWN_ORDER)["total"]
    assert (second["revised"], again["recorded"], first_again["recorded"]) == (2, 0, 0)
    assert (total["calls"], total["deny"], total["lack_facts"]) == (1, 1, 0)


def test_a_result_that_came_after_the_first_import_is_recorded(shop):
    load(shop, tagging(answered=False))

    load(shop, tagging())

    assert calls_in(shop) == [("add_tag", "unknown", None), ("add_tag", "succeeded", "ok")]


def test_another_users_conversation_under_the_same_id_is_one_of_its_own(shop):
    load(shop, tagging("raj") + tagging("lena"))

    assert [each["on_behalf_of"] for each in trace(shop, type="tool_call")] == ["raj", "lena"]
    assert shop.simulate()["total"]["calls"] == 2


def test_a_second_import_brings_back_nothing_that_was_erased(shop):
    load(shop, tagging("raj"))
    erase_now(shop.site.service, shop.site.operator, ErasureInput(user="raj", reason="Asked"))

    assert load(shop, tagging("raj", {"owner": "raj"}))["recorded"] == 0


def test_every_id_of_an_imported_call_is_kept(shop):
    orders = [f"A{n}" for n in range(100)]

    load(shop, lines(chat(asks(call(arguments=json.dumps({"order_id": orders}))))))

    [note] = trace(shop, type="tool_call")
    assert [note["business_id"], *note["related_ids"]] == orders
