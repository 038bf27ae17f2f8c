"""Every message that a channel of one region gets, through the whole wait of another's action."""

from contextlib import ExitStack

import pytest

from tests.relay.test_chat import Office
from tests.support.chat import Feishu, Slack

AUDIENCES = [{"role": "east"}, {"labels": {"region": ["east"]}}, {"person": "user:mei"}]


@pytest.mark.parametrize("service", [Slack, Feishu])
def test_no_card_reminder_or_escalation_tells_of_another_region(sqlite_desk, tmp_path, service):
    with ExitStack() as stack:
        office = Office(sqlite_desk, service, tmp_path / "channels.yaml", stack)
        channels = [*AUDIENCES, {"role": "east", "escalation": True}]
        rooms = [office.chat.room(f"room{number}") for number in range(len(channels))]
        office.open(*({"to": room} | each for room, each in zip(rooms, channels, strict=True)))
        hidden = [
            office.refund("A1", 5, "north", {"note": "north-mark"}),
            office.refund("A2", 5, None, {"note": "north-mark"}),
        ]
        office.refund("A1", 80, "east", {"note": "east-mark"})
        office.cards()

        office.desk.clock.skip(hours=23, minutes=30)

        assert all("east-mark" in office.cards(room)[0].text for room in rooms)
        sent = "".join(office.chat.received)
        assert "about to expire" in sent
        assert [each for each in ("north-mark", *(a["id"] for a in hidden)) if each in sent] == []
