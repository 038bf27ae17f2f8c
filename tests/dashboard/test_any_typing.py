"""No mix of ordinary typing, Back, reload and live news decides anything or moves a choice.

The steps come from a seed. A failure prints them, and FOUREYES_TEST_SEEDS=7,8 tries others.
"""

import os
import random
import re
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.dashboard.people import path, refund
from tests.support.site import wait_until

SEEDS = os.environ.get("FOUREYES_TEST_SEEDS", "1,2").split(",")
STEPS = 40
TEXTS = (
    "not a valid claim",
    "a refund is due\n",
    "a\n",
    "a ",
    "ok\t\n",
    "no\t ",
    "ran twice\t\n",
    "e\t\t\n",
    "jxa\n",
    "ni hao a \n",
)
WATCH = """
navigation.onnavigate = ({ destination }) => (window.leaving = !destination.sameDocument);
addEventListener("change", ({ target }) => {
  if (target.type !== "checkbox" || !target.checked) return;
  const boxes = target.name ? [target] : document.querySelectorAll(".row input");
  const before = sessionStorage.getItem("ticked") ?? "";
  sessionStorage.setItem("ticked", [before, ...[...boxes].map((box) => box.value)].join());
}, true)"""
AT_REST = """async () => {
  await new Promise((done) => setTimeout(done));
  return !window.leaving && document.readyState === "complete";
}"""
LOOK = """() => ({
  ticked: [...document.querySelectorAll(".row input:checked")].map((box) => box.value),
  everTicked: sessionStorage.getItem("ticked") ?? "",
  texts: [...document.querySelectorAll("textarea")].map((field) => field.value).join(),
  place: location.pathname,
})"""


class Shift:
    """Sam is at the dashboard and means to decide nothing, while Mei and an agent work."""

    def __init__(self, page, site, seed):
        self.page, self.random = page, random.Random(seed)
        self.bot, self.mei = site.client("agent:bot"), site.client("user:mei")
        self.auditor = site.client("user:audrey")
        self.waiting = [refund(self.bot, f"A{number}") for number in range(6)]
        self.orders = len(self.waiting)
        page.add_init_script(WATCH)
        page.goto("/")

    def types(self, text=None):
        for key in text or self.random.choice(TEXTS):
            for stroke in (self.page.keyboard.down, self.page.keyboard.up):
                stroke("Tab" if key == "\t" else key)
                wait_until(self.is_at_rest)

    def is_at_rest(self):
        """A key may follow a link. Chromium never answers one that is sent between two pages."""
        with suppress(Error):
            return self.page.evaluate(AT_REST)

    def goes_back(self):
        self.page.go_back()
        if not self.page.url.startswith("http"):
            self.page.go_forward()

    def reloads(self):
        self.page.reload()

    def opens_an_action(self):
        self.page.goto(path(action := self.random.choice(self.waiting)))
        return action

    def ticks_a_row_and_comes_back_after_news(self):
        self.page.goto("/")
        chosen = self.random.choice(self.waiting[1:])
        self.page.locator(f".row input[value={chosen['id']}]").check()
        self.opens_an_action()
        self.colleague_decides(self.waiting[0])
        self.page.go_back()

    def comments_while_a_colleague_decides(self):
        action = self.opens_an_action()
        comment, begun = self.page.locator("textarea").first, f"On {action['id']}: "
        if not comment.is_visible():
            return
        comment.fill(begun)
        self.colleague_decides(action)
        expect(self.page.locator("h1 .badge.pending")).to_have_count(0)
        self.types(TEXTS[0])
        assert self.page.locator(":focus").evaluate_all("all => all[0]?.value") == begun + TEXTS[0]

    def begins_a_comment(self):
        action = self.opens_an_action()
        self.page.locator("textarea:visible").first.fill(f"On {action['id']}: ")

    def colleague_decides(self, action=None):
        action = action or self.random.choice(self.waiting)
        edit = {"arguments": action["arguments"] | {"amount": 40}}
        how = self.random.choice([{}, edit, {"decision": "reject", "comment": "No."}])
        assert self.mei.vote(action, **how).http == 200
        self.waiting.remove(action)
        self.agent_proposes()

    def agent_proposes(self):
        """Now and then, a second refund of an order."""
        self.orders += 1
        order = self.orders - self.random.choice([0, 0, 2])
        action = refund(self.bot, f"A{order}", 80 + self.orders)
        if action["status"] == "pending":
            self.waiting.append(action)

    def check(self):
        self.page.wait_for_timeout(100)  # A browser restores a form just after the page has loaded.
        wait_until(self.is_at_rest)
        seen = self.page.evaluate(LOOK)
        by_sam = self.auditor.all("/v1/events", actor="user:sam")
        assert [each["type"] for each in by_sam if not each["type"].startswith("token.")] == []
        assert [each for each in seen["ticked"] if each not in seen["everTicked"]] == []
        for action_id in re.findall(r"On (act_\w+):", seen["texts"]):
            assert seen["place"].startswith(f"/actions/{action_id}")


WEIGHTS = {
    Shift.types: 8,
    Shift.goes_back: 3,
    Shift.reloads: 1,
    Shift.opens_an_action: 2,
    Shift.begins_a_comment: 1,
    Shift.colleague_decides: 2,
    Shift.agent_proposes: 1,
    Shift.ticks_a_row_and_comes_back_after_news: 1,
    Shift.comments_while_a_colleague_decides: 1,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_decided_and_no_choice_moves(people, desk, seed):
    shift = Shift(people.sign_in(desk, "sam"), desk, seed)

    for step in shift.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        print(step.__name__, shift.page.url)
        step(shift)
        shift.check()
    # Text that lands in an edit's amount is refused, and Chromium logs each such page.
    people.errors = [line for line in people.errors if "status of 422" not in line]
