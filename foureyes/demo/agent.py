"""The scripted agent that keeps working while the demo's dashboard is up."""

import time
from collections.abc import Callable
from contextlib import suppress
from random import Random
from threading import Event

from foureyes.demo.customers import Case, any_kind, serve_customer
from foureyes.demo.shop import Shop
from foureyes.errors import Refusal

LOOK_SECONDS = 0.5
CUSTOMER_SECONDS = 8
MAX_WAITING = 9


def keep_working(
    shop: Shop, random: Random, waiting: list[Case], say: Callable[[str], None], stop: Event
) -> None:
    next_customer = time.monotonic() + CUSTOMER_SECONDS / 2
    while not stop.wait(LOOK_SECONDS):
        for case in list(waiting):
            # A hold refuses the claim. The approval stands, so the agent asks again.
            with suppress(Refusal):
                if _go_on(case, say):
                    waiting.remove(case)
        if time.monotonic() < next_customer:
            continue
        next_customer = time.monotonic() + CUSTOMER_SECONDS
        kind = "refund" if len(waiting) < MAX_WAITING / 2 else any_kind(random)
        with suppress(Refusal):
            case = serve_customer(shop, random, kind if len(waiting) < MAX_WAITING else "question")
            if case.action["status"] == "pending":
                waiting.append(case)
                say(f"{_named(case)} waits for a person")


def _go_on(case: Case, say: Callable[[str], None]) -> bool:
    """Whether the wait is over."""
    action = case.chat.look(case.action)
    if action["status"] == "pending":
        return False
    if action["status"] == "approved":
        action = case.chat.resume(action)
        voters = " and ".join(vote["voter"] for vote in action["votes"])
        say(f"{_named(case)} was approved by {voters}, so the agent ran it: {action['status']}")
        case.chat.note("message", body="That is done. Is there anything else I can help with?")
    else:
        say(f"{_named(case)} was {action['status']}, so the agent did not run it")
        case.chat.note("message", body="I am sorry, I cannot do that. A colleague will write.")
    return True


def _named(case: Case) -> str:
    return f"{case.action['tool']} on {case.action['business_id']}"
