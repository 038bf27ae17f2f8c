"""No secret leaves through the relay, and none of the relay's own is stored in the clear."""

from standardwebhooks import Webhook

from tests.support.site import wait_until

SECRET = "hunter2-0123456789"


def test_a_secret_is_in_no_message_webhook_callback_record_or_log(new_site, new_receiver, kafka):
    site, topic = new_site("sqlite"), kafka.create_topic()
    hooks, callbacks, chat = new_receiver(), new_receiver(), new_receiver()
    for each in (hooks, callbacks, chat):
        each.answer = lambda _post, each=each: 200 if each.attempts else 503
    site.apply()
    try:
        server = site.serve(
            **kafka.environment(topic),
            FOUREYES_WEBHOOK_PREFIXES=hooks.url,
            FOUREYES_CALLBACK_PREFIXES=callbacks.url,
            FOUREYES_NOTIFY_URLS=chat.url.replace("http", "json") + "/chat-token",
            FOUREYES_NOTIFY_DIGEST="10ms",
            FOUREYES_PUBLIC_URL="https://foureyes.example",
            FOUREYES_LOG_LEVEL="debug",
        )
        ada, bot, sam = map(site.client, ("user:ada", "agent:bot", "user:sam"))
        hook = ada.post("/v1/webhooks", url=f"{hooks.url}/hook-token", types=["*"])
        arguments = {"order_id": "A1", "amount": 80, "password": SECRET, SECRET: 1}
        action = bot.propose(
            "refund_order",
            arguments,
            facts={"card": SECRET},
            reason=SECRET,
            callback_url=f"{callbacks.url}/resume-token",
        )
        bot.propose("refund_order", arguments | {"order_id": "A2", "amount": SECRET})
        wait_until(lambda: chat.accepted)
        edited = sam.vote(action, comment=SECRET, arguments=arguments | {"amount": 70})
        bot.claim(edited, arguments={SECRET: SECRET})
        assert bot.report(bot.claim(bot.read(edited)), result=SECRET)["result"] == SECRET
        bot.post(
            "/v1/events", events=[{"id": "n", "type": "intent", "request_id": "r", "body": SECRET}]
        )
        ada.post("/v1/holds", cap="stopped", reason=SECRET)
        wait_until(lambda: callbacks.accepted and hooks.accepted)
        wait_until(lambda: [each["lag"] for each in ada.all("/v1/followers")] == [0] * 4, 60)
        shown = str([ada.all(f"/v1/{each}") for each in ("events", "webhooks", "followers")])
    finally:
        site.close()

    posts, records = hooks.attempts + callbacks.attempts + chat.attempts, kafka.read(topic)
    sent = str([posts, [(each.key(), each.headers(), each.value()) for each in records]])
    stored = b"".join(each.read_bytes() for each in site.home.glob("foureyes.db*"))
    assert len(records) > len(hooks.accepted) >= 10
    Webhook(hook["secret"]).verify(hooks.accepted[0].body, hooks.accepted[0].headers)
    assert SECRET in shown and SECRET.encode() in stored
    assert SECRET not in sent + server.log.read_text()
    for own in (hook["secret"].removeprefix("whsec_"), "hook-token", "resume-token", "chat-token"):
        assert own not in shown + server.log.read_text()
        assert own.encode() not in stored
