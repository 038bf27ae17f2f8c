from tests.support.desk import derived_tables


def turn(name, request_id, **more):
    return {"id": name, "type": "intent", "request_id": request_id, "body": {"text": name}, **more}


def test_only_what_names_a_conversation_pays_for_it(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")
    bot.post("/v1/events", events=[turn("a", "r1"), turn("b", "r2", conversation_id="Chat-1")])

    plain = bot.propose("get_order", {"order_id": "A1"}, request_id="r1")
    named = bot.propose("get_order", {"order_id": "A1"}, request_id="r2", conversation_id="chat-1")

    assert (plain["conversation_id"], named["conversation_id"]) == (None, "chat-1")
    events = list(bot.all("/v1/events"))
    assert [each["conversation_id"] for each in events] == [None, "Chat-1", None, "chat-1"]
    assert ["conversation_id" in each["data"] for each in events] == [False, True, False, True]
    links = [row[2:] for row in derived_tables(sqlite_tenant)["links"] if row[1] == "conversation"]
    assert sorted(links) == [("chat-1", events[1]["seq"]), ("chat-1", events[3]["seq"])]


def test_a_trace_has_every_turn_of_a_conversation_and_nothing_else(tenant):
    bot, chat = tenant.client("agent:bot"), {"conversation_id": "Chat-1"}
    other = turn("other", "r1", conversation_id="chat-2")
    bot.post("/v1/events", events=[turn("a", "r1", **chat), other, turn("b", "r2", **chat)])
    bot.propose("get_order", {"order_id": "B2"}, request_id="r2")
    read = bot.propose("get_order", {"order_id": "A1"}, request_id="r2", claim=True, **chat)
    bot.report(read)

    found = bot.all("/v1/traces", conversation_id="chat-1", limit=2)

    assert [each["data"].get("id") or each["action_id"] for each in found] == [
        *("a", "b"),
        *[read["id"]] * 3,
    ]
    assert [each["id"] for each in bot.all("/v1/actions", **chat)] == [read["id"]]
    assert not list(tenant.client("agent:other").all("/v1/traces", **chat))
