"""A wrong setting is named before anything is sent."""

import pytest

from foureyes.errors import Invalid
from foureyes.relay.runner import check_relay_settings


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"WEBHOOK_PREFIXES": "no-scheme/hunter2"}, "WEBHOOK_PREFIXES"),
        ({"RELAY_LEASE": "soon"}, "RELAY_LEASE"),
        ({"NOTIFY_URLS": "nosuchservice://hunter2"}, "NOTIFY_URLS"),
        ({"ESCALATE_URLS": "hunter2"}, "ESCALATE_URLS"),
        ({"NOTIFY_REMIND_BEFORE": "10"}, "NOTIFY_REMIND_BEFORE"),
        ({"KAFKA_BROKERS": "kafka://"}, "KAFKA_BROKERS"),
        ({"KAFKA_TOPIC": "a/b"}, "KAFKA_TOPIC"),
        ({"KAFKA_NOTES": "notes=user:ada"}, "KAFKA_NOTES"),
        ({"KAFKA_NOTES": "notes=agent:a notes=agent:b"}, "a topic twice"),
        ({"KAFKA_NOTES": "foureyes.events=agent:a"}, "that foureyes writes to"),
        ({"KAFKA_NOTES": "notes=agent:a", "KAFKA_BROKERS": ""}, "KAFKA_BROKERS"),
        ({"KAFKA_SASL_USERNAME": "u", "KAFKA_SASL_PASSWORD": "hunter2"}, "SECURITY_PROTOCOL"),
        ({"KAFKA_SECURITY_PROTOCOL": "SASL_SSL"}, "SASL_USERNAME"),
        ({"KAFKA_SSL_CAFILE": __file__}, "SECURITY_PROTOCOL"),
        ({"KAFKA_SSL_CAFILE": __file__, "KAFKA_SECURITY_PROTOCOL": "SSL"}, "PEM"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_setting_is_named(running_site, receiver, monkeypatch, settings, named):
    service = running_site("sqlite").service
    monkeypatch.setattr(service.settings, "public_url", "https://foureyes.example")
    for name, value in ({"KAFKA_BROKERS": receiver.url.removeprefix("http://")} | settings).items():
        monkeypatch.setenv(f"FOUREYES_{name}", value)

    with pytest.raises(Invalid, match=named) as refusal:
        check_relay_settings(service)

    assert "hunter2" not in refusal.value.detail


def test_a_server_that_could_send_no_link_refuses_to_start(sqlite_desk, receiver):
    url = receiver.url.replace("http", "json")

    done = sqlite_desk.site.cli("relay", "run", check=False, FOUREYES_NOTIFY_URLS=url)

    assert (done.returncode, "Set FOUREYES_PUBLIC_URL" in done.stderr) == (1, True)
