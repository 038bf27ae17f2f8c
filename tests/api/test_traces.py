from tests.support.desk import derived_tables


def intent(name, request_id):
    return {"id": name, "type": "intent", "request_id": request_id, "body": {"text": name}}


def chain(client, **query):
    return [(e["request_id"], e["type"]) for e in client.all("/v1/traces", limit=2, **query)]


def test_a_business_trace_has_its_actions_and_their_requests_intents(tenant):
    bot = tenant.client("agent:bot")
    bot.post("/v1/events", events=[intent("early", "r1"), intent("unrelated", "r0")])
    bot.propose("get_order", {"order_id": "A1"}, request_id="r1")
    bot.propose("get_order", {"order_id": "B2"}, request_id="r1")
    bot.propose("get_order", {"order_id": "A1"}, request_id="r2")
    step = {"id": "s", "type": "step", "request_id": "r3", "business_id": "A1"}
    bot.post("/v1/events", events=[intent("late", "r2"), step])

    assert chain(bot, business_id="A1") == [
        ("r1", "intent"),
        ("r1", "action.proposed"),
        ("r2", "action.proposed"),
        ("r2", "intent"),
        ("r3", "step"),
    ]


def test_a_late_intent_reaches_every_id_of_a_long_request(tenant):
    bot = tenant.client("agent:bot")
    for number in range(25):
        bot.propose("get_order", {"order_id": number}, request_id="r")

    bot.post("/v1/events", events=[intent("late", "r")])

    assert chain(bot, business_id="24") == [("r", "action.proposed"), ("r", "intent")]


def test_facts_results_and_the_callers_own_id_all_find_the_whole_action(tenant):
    agent = tenant.client("agent:other")
    action = agent.propose(
        "refund_order",
        {"order_id": "A1", "amount": 5},
        facts={"owner": "raj"},
        business_id="ticket-9",
        claim=True,
    )

    done = agent.report(action, result={"refund_id": 77})

    assert (done["business_id"], done["related_ids"]) == ("A1", ["ticket-9", "raj", "77"])
    assert [len(chain(agent, business_id=each)) for each in ("A1", "ticket-9", "raj", "77")] == [
        3
    ] * 4


def test_the_queue_is_paged_by_deadline(tenant):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    ids = [bot.propose("unlock_account", {"n": number})["id"] for number in range(5)]
    bot.propose("unlock_account", {}, on_behalf_of="Sam")

    assert [each["id"] for each in sam.all("/v1/approvals", limit=2)] == ids


def test_tools_are_those_that_the_agent_and_its_user_may_call(sqlite_tenant):
    sqlite_tenant.apply(
        """
        tools: {a: {risk: read}, b: {risk: high, schema: {type: object}}, c: {risk: low}}
        roles: {bot: {call: [a, b]}, guest: {call: [a, c]}}
        members: {"agent:bot": [bot], "user:*": [guest]}"""
    )
    bot = sqlite_tenant.client("agent:bot")

    assert [tool["name"] for tool in bot.all("/v1/tools", limit=1)] == ["a", "b"]
    assert [tool["name"] for tool in bot.all("/v1/tools", on_behalf_of="raj")] == ["a"]


def test_the_links_of_a_long_request_grow_only_with_its_length(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")
    notes = [
        intent(f"i{n}", "r") | {"related_ids": [f"{n}.{each}" for each in range(32)]}
        for n in range(100)
    ]

    bot.post("/v1/events", events=notes)

    found = [event["data"]["id"] for event in bot.all("/v1/traces", business_id="99.31")]
    assert found == ["i0", "i95", "i96", "i97", "i98", "i99"]
    assert len(derived_tables(sqlite_tenant)["links"]) < 100 * 400
