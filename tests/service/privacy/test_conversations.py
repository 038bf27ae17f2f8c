"""Erasures and legal holds on a conversation, whose turns are requests of their own."""

import pytest

from foureyes.errors import Conflict
from foureyes.service.privacy.legal_holds import list_legal_holds
from tests.service.privacy.test_erasure import hold
from tests.service.privacy.test_erasure_scope import kept


def chat(story, name, order, conversation=None, **user):
    """Only the last turn names the order. One note does not name the conversation."""
    about = {"conversation_id": conversation or f"chat-{name}"}
    story.note(f"{name}-1", "intent", f"{name}-said", **about)
    story.note(f"{name}-1", "model_call", f"{name}-answered")
    story.run("get_order", {"email": f"{name}-found"}, f"{name}-1", **about, **user)
    story.run("get_order", {"order_id": order}, f"{name}-2", f"{name}-read", **about, **user)
    return [f"{name}-{each}" for each in ("said", "answered", "found", "read")]


@pytest.mark.parametrize(
    "target", [{"conversation_id": "chat-kim"}, {"business_id": "K1"}, {"user": "kim"}], ids=str
)
def test_an_erasure_reaches_the_earlier_turns_and_no_other_chat(story, target):
    kim, lee = chat(story, "kim", "K1", on_behalf_of="kim"), chat(story, "lee", "L1")

    story.erase(**target)

    assert kept(story, *kim, *lee) == lee
    assert story.events(conversation_id="chat-kim")[-1]["type"] == "payload.erased"
    assert not story.events(conversation_id="chat-lee", type="payload.erased")


def test_chats_that_number_their_requests_alike_stay_apart(story):
    for name in ("kim", "lee"):
        story.note("turn-1", "intent", f"{name}-said", conversation_id=name)

    story.erase(conversation_id="kim")

    assert kept(story, "kim-said", "lee-said") == ["lee-said"]


def test_a_conversation_id_that_two_end_users_share_carries_no_erasure_over(story):
    kim = chat(story, "kim", "K1", "shared", on_behalf_of="kim")
    lee = chat(story, "lee", "L1", "shared", on_behalf_of="lee")

    with pytest.raises(Conflict, match="several end users"):
        story.erase(conversation_id="shared")
    story.erase(user="kim")
    assert kept(story, *kim, *lee) == lee

    story.erase(conversation_id="shared", include=["other_users"])
    assert kept(story, *lee) == []


@pytest.mark.parametrize("held", ["CHAT-KIM", "K1"])
def test_a_legal_hold_protects_every_turn(story, held):
    chat(story, "kim", "K1")

    hold(story, held)

    assert story.ask(list_legal_holds)[0]["warning"] is None
    with pytest.raises(Conflict, match="legal hold"):
        story.erase(request_id="kim-1")
