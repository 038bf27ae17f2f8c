"""`GET /v1/stream`."""

from contextlib import contextmanager
from itertools import islice

from ledger import codec
from tests.dashboard.people import refund


@contextmanager
def stream(client, headers=None, **query):
    """Gives each message as its fields, with `data` parsed."""

    def messages(lines):
        fields = {}
        for line in lines:
            if line:
                name, _, value = line.partition(": ")
                fields[name] = codec.loads(value) if name == "data" else value
            else:
                yield from [fields] if "data" in fields else []
                fields = {}

    with client.http.stream("GET", "/v1/stream", params=query, headers=headers) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        yield messages(answer.iter_lines())


def test_it_gives_new_events_that_the_caller_may_see(tenant):
    bot, other = tenant.client("agent:bot"), tenant.client("agent:other")
    refund(bot, "before")

    with stream(bot) as messages:
        refund(other, "theirs")
        action = refund(bot, "mine", amount=1847203958172634113)
        message = next(messages)

    assert message["data"] == bot.all("/v1/events", action_id=action["id"])[0]
    assert message["id"] == str(message["data"]["seq"])


def test_it_resumes_from_a_cursor_with_nothing_skipped_or_repeated(tenant):
    bot = tenant.client("agent:bot")
    notes = [{"id": f"{number}", "type": "step", "request_id": "r"} for number in range(250)]
    bot.post("/v1/events", events=notes)

    with stream(bot, start="beginning", type="step") as messages:
        seen = list(islice(messages, 30))
    with stream(bot, cursor=seen[-1]["id"]) as messages:
        seen += islice(messages, 30)
    with stream(bot, {"last-event-id": seen[-1]["id"]}, cursor="0") as messages:
        seen += islice(messages, 190)

    assert [each["data"]["data"]["id"] for each in seen] == [note["id"] for note in notes]


def test_it_ends_with_a_problem_when_its_token_is_revoked(tenant):
    bot, ada = tenant.client("agent:bot"), tenant.client("user:ada")

    with stream(bot) as messages:
        ada.delete(f"/v1/tokens/{tenant.service.authenticate(bot.token).token_id}")
        [last] = messages

    assert (last["event"], last["data"]["code"]) == ("problem", "token_revoked")


def test_a_bad_token_or_cursor_is_refused_before_it_starts(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")

    assert bot.http.get("/v1/stream", headers={"authorization": "Bearer x"}).status_code == 401
    assert bot.get("/v1/stream", cursor="next")["code"] == "invalid_input"
    assert bot.get("/v1/stream", cursor="999999")["code"] == "bad_cursor"
