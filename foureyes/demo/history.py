"""A week of sample history, written by turning the service's clock back."""

from datetime import UTC, datetime, timedelta
from random import Random

from foureyes.demo.customers import Case, any_kind, serve_customer
from foureyes.demo.shop import Shop

DAYS = 7
REQUESTS_A_DAY = (14, 19, 17, 24, 21, 28, 26)
REVIEWERS = ("mei", "omar")


class TurnedBackClock:
    """Real time, less `behind`. It only ever catches up, as the ledger's time never goes back."""

    def __init__(self, behind: timedelta) -> None:
        self.behind = behind

    def __call__(self) -> datetime:
        return datetime.now(UTC) - self.behind

    def skip(self, seconds: float) -> None:
        self.behind = max(self.behind - timedelta(seconds=seconds), timedelta())

    def skip_to(self, ago: timedelta) -> None:
        self.behind = min(self.behind, ago)


def write_history(shop: Shop, clock: TurnedBackClock, random: Random) -> list[Case]:
    """Gives the cases that are left waiting for a person."""
    for day, requests in enumerate(REQUESTS_A_DAY):
        for share in sorted(random.uniform(0, 0.75) for _ in range(requests)):
            clock.skip_to(timedelta(days=DAYS - day - share))
            _past_request(shop, clock, random)

    clock.skip_to(timedelta(hours=5))
    paid = serve_customer(shop, random, "refund")
    clock.skip(240)
    paid.chat.resume(shop.vote("omar", paid.action))
    lost = serve_customer(shop, random, "refund")
    clock.skip(180)
    lost.chat.resume(shop.vote("omar", lost.action), "unknown")
    for kind in ("refund", "label"):
        serve_customer(shop, random, kind, agent="returns-bot")

    waiting = []
    for minutes, kind in ((190, "large"), (95, "again"), (48, "address"), (20, "closure")):
        clock.skip_to(timedelta(minutes=minutes))
        order = paid.chat.order if kind == "again" else None
        waiting.append(serve_customer(shop, random, kind, order=order))
    shop.vote("omar", waiting[0].action, comment="The carrier has confirmed it.")
    clock.skip_to(timedelta())
    return waiting


def _past_request(shop: Shop, clock: TurnedBackClock, random: Random) -> None:
    if random.random() < 0.15:
        _, action = serve_customer(shop, random, "label", agent="returns-bot")
        clock.skip(random.uniform(60, 600))
        shop.vote(random.choice(REVIEWERS), action)
        return
    failing = random.random() < 0.1
    chat, action = serve_customer(
        shop, random, any_kind(random), outcome="failed" if failing else "succeeded"
    )
    for name in random.sample(REVIEWERS, 2):
        if action["status"] != "pending":
            break
        clock.skip(random.lognormvariate(5, 0.7))
        roll, arguments = random.random(), action["arguments"] or {}
        if roll < 0.1:
            action = shop.vote(name, action, "reject", "The carrier shows it as delivered.")
        elif roll < 0.2 and "amount" in arguments and not action["votes"]:
            less = arguments | {"amount": arguments["amount"] - 10}
            action = shop.vote(name, action, comment="Less the postage.", arguments=less)
        else:
            action = shop.vote(name, action)
    if action["status"] == "approved":
        chat.resume(action)
