"""The story that the demo tells in the terminal. Each status in it is the service's answer."""

from collections.abc import Iterator
from decimal import Decimal

from foureyes.demo.shop import Conversation, Order, Shop

KETTLE = Order("A-1001", "noor", "Glass kettle", Decimal("89.90"))
INVENTED_ID = "A-1010"


def story(shop: Shop) -> Iterator[str]:
    words = f"My kettle arrived cracked. Can I have my money back? It is order {KETTLE.id}."
    chat, paid_before = Conversation(shop, KETTLE, words), len(shop.refunds)
    yield f'A customer writes to the shop\'s agent: "{words}"'

    action = chat.call("get_order", {"order_id": KETTLE.id})
    yield "\n1. The agent looks the order up. A read just runs."
    yield f"   get_order: {action['status']}"

    action = chat.call("send_return_label", {"order_id": KETTLE.id})
    yield "\n2. It sends a return label. That is low risk, which this agent may do alone."
    yield f"   send_return_label: {action['status']}"

    action = chat.call("refund_order", {"order_id": INVENTED_ID, "amount": KETTLE.total})
    yield f"\n3. The model invents an id, and tries to refund order {INVENTED_ID}."
    yield f"   refund_order: {action['status']}"
    yield f'   The model is told: "{action["message"]}"'

    chat.call("get_order", {"order_id": KETTLE.id})
    refund, key = {"order_id": KETTLE.id, "amount": KETTLE.total}, f"{chat.id}/refund"
    action = chat.call("refund_order", refund, key=key, reason="The kettle arrived cracked.")
    yield f"\n4. It corrects itself: it looks up {KETTLE.id}, the id that the customer gave."
    yield f"   A refund of {KETTLE.total} needs a person, who sees where each value came from."
    yield f"   refund_order: {action['status']}"
    action = shop.vote("mei", action, comment="The photo shows the crack.")
    yield f"   mei votes: {action['status']}"
    action = chat.resume(action)
    yield f"   The agent claims it and pays: {action['status']}, {action['result']['refund_id']}"

    action = chat.call("refund_order", refund, key=key)
    yield "\n5. The agent crashes, restarts and sends the same refund again."
    yield f"   It gets the stored result, {action['result']['refund_id']}, and does not pay twice."
    yield f"   Refunds paid: {len(shop.refunds) - paid_before}"
