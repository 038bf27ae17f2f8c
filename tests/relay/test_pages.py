"""The snippets and settings of the relay's two pages."""

import json

from foureyes.relay.kafka_settings import KafkaSettings
from foureyes.relay.settings import RelaySettings
from tests.support.pages import page, python_of, shell, snippets
from tests.support.site import wait_until

NOTIFICATIONS, KAFKA = "docs/notifications.md", "docs/kafka.md"


def test_the_notifications_page(sqlite_desk, new_receiver):
    desk, receiver, chat = sqlite_desk, new_receiver(), new_receiver()
    script = "\n".join(snippets(NOTIFICATIONS, "sh"))
    urls = {"RECEIVER_URL": receiver.url, "APPRISE_URL": chat.url.replace("http", "json")}
    secret = shell(desk.site, script, **urls).splitlines()[0]
    desk.start()
    desk.propose()

    [post] = wait_until(lambda: receiver.accepted)

    receive, [shown] = python_of(NOTIFICATIONS)["receive"], snippets(NOTIFICATIONS, "json")
    event = receive(secret, post.body, post.headers)
    assert receive(secret, post.body, post.headers) is None
    assert ([*event], [*event["data"]]) == ([*json.loads(shown)], [*json.loads(shown)["data"]])
    assert len(chat.accepted) == 1


def test_the_kafka_page(sqlite_desk, kafka):
    desk, out, notes = sqlite_desk, kafka.create_topic(), kafka.create_topic()
    desk.start(**kafka.environment(out, NOTES=f"{notes}=agent:support-bot"))
    kafka.publish(notes, snippets(KAFKA, "json"))
    wait_until(lambda: desk.size == 2, 60)
    desk.caught_up()

    shell(desk.site, "\n".join(snippets(KAFKA, "sh")))
    desk.caught_up()

    assert len(kafka.read(out)) == 4


def test_every_setting_is_described():
    assert all(f"`FOUREYES_{e.upper()}`" in page(NOTIFICATIONS) for e in RelaySettings.model_fields)
    assert all(f"`{each.upper()}`" in page(KAFKA) for each in KafkaSettings.model_fields)
