"""Made-up customers, and the calls that the scripted agents answer them with."""

from decimal import Decimal
from random import Random
from typing import Any, NamedTuple

from approvals.action import Outcome
from foureyes.demo.shop import Conversation, Order, Shop
from foureyes.service.views import ActionView

NAMES = ("ines", "tomas", "yuki", "amara", "lars", "priya", "chen", "sofia", "kofi", "hana")
ITEMS = {
    "Wool blanket": "64.00",
    "Coffee grinder": "119.50",
    "Trail backpack": "142.00",
    "Cast-iron pan": "48.90",
    "Headphones": "229.00",
    "Rain jacket": "175.00",
}
DEAR_ITEM = ("Espresso machine", "749.00")
STREETS = ("14 Harbour Row, Leith", "Lindenweg 8, Graz", "杭州市西湖区桂花路 27 号")
COMPLAINTS = (
    (
        "The {item} from order {order} arrived damaged. I would like a refund, please.",
        "Damaged in transit",
    ),
    ("The {item} never came, and the tracking stopped a week ago.", "Lost by the carrier"),
    ("You sent the wrong {item}. I have posted it back.", "Wrong item, returned"),
    ("订单 {order} 的商品收到时已经坏了，请帮我退款。", "Faulty on arrival"),
)
PROMPTS = {"support-bot": "support-7", "returns-bot": "returns-2"}
SHARES = {"question": 30, "label": 30, "refund": 24, "address": 10, "large": 4, "closure": 2}


class Case(NamedTuple):
    chat: Conversation
    action: ActionView


def any_kind(random: Random) -> str:
    return random.choices(list(SHARES), list(SHARES.values()))[0]


def new_order(shop: Shop, random: Random, *, dear: bool = False) -> Order:
    item, price = DEAR_ITEM if dear else random.choice(list(ITEMS.items()))
    return Order(f"B-{next(shop.numbers)}", random.choice(NAMES), item, Decimal(price))


def serve_customer(
    shop: Shop,
    random: Random,
    kind: str,
    *,
    agent: str = "support-bot",
    order: Order | None = None,
    outcome: Outcome = "succeeded",
) -> Case:
    """Handle a request as far as the agent can go alone. Gives its last action."""
    order = order or new_order(shop, random, dear=kind == "large")
    words, tool, arguments, reason = _script(kind, order, random)
    chat = Conversation(shop, order, words.format(item=order.item.lower(), order=order.id), agent)
    usage = {"input_tokens": random.randint(900, 2600), "output_tokens": random.randint(60, 420)}
    chat.note("model_call", model="scripted", prompt_version=PROMPTS[agent], usage=usage)
    action = chat.call("get_order", {"order_id": order.id})
    if tool is not None:
        action = chat.call(tool, arguments, reason=reason, outcome=outcome)
    return Case(chat, action)


def _script(
    kind: str, order: Order, random: Random
) -> tuple[str, str | None, dict[str, Any], str | None]:
    named = {"order_id": order.id}
    match kind:
        case "question":
            return "Where is my {item}?", None, {}, None
        case "label":
            return "How do I send the {item} back?", "send_return_label", named, None
        case "address":
            moved = named | {"address": random.choice(STREETS)}
            words = "I have moved. Can you send the {item} to " + moved["address"] + "?"
            return words, "change_address", moved, "The order has not shipped yet."
        case "closure":
            words = "Please close my account. I will not be ordering again."
            return words, "close_account", {"customer": order.owner}, "The customer asked twice."
        case "again":
            refund = named | {"amount": order.total, "note": "Customer says no refund came"}
            words = "I still see no refund for the {item}. Please send it."
            return words, "refund_order", refund, "The customer has not received the money."
    words, note = random.choice(COMPLAINTS)
    refund = named | {"amount": order.total, "note": note}
    return words, "refund_order", refund, "The order is within the 30 days for returns."
