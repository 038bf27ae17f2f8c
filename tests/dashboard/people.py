"""Signing people in to the dashboard of an installation under test."""

import html
import re
from urllib.parse import parse_qs, urlsplit

import httpx2

from foureyes.service.access.sign_in import issue_link


def refund(bot, order="A1", amount=80, **fields):
    return bot.propose("refund_order", {"order_id": order, "amount": amount}, **fields)


def path(action):
    return f"/actions/{action['id']}"


def words(answer):
    main = re.sub(r"<template.*?</template>", "", answer.text.partition("<main")[2], flags=re.S)
    text = re.sub(r"<[^>]*>", " ", main.partition("</main>")[0])
    return " ".join(html.unescape(text).split())


def hidden_fields(answer):
    """What the page's forms would send without being typed in."""
    fields = {}
    for name, value in re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', answer.text):
        fields.setdefault(html.unescape(name), []).append(html.unescape(value))
    return fields


def without_live_updates(page):
    """As on a phone that has lost its signal: the page stays as it was loaded."""
    page.route("**/live?*", lambda route: route.fulfill(status=204))
    page.reload()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def link_for(site, name, **options):
    secret, url = site.service.token_secret, site.servers[0].url
    return site.write(lambda t: issue_link(t, secret, f"user:{name}", url, **options))


def token_of(link):
    return parse_qs(urlsplit(link).query)["token"][0]


class People:
    def __init__(self, browser, patience_ms):
        self.errors = []
        self._browser, self._patience_ms, self._contexts = browser, patience_ms, []

    def stranger(self, url, **options):
        context = self._browser.new_context(base_url=url, **{"locale": "en-US"} | options)
        context.set_default_timeout(self._patience_ms)
        self._contexts.append(context)
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        return page

    def sign_in(self, site, name, path=None, **options):
        page = self.stranger(site.servers[0].url, **options)
        page.goto(link_for(site, name))
        page.wait_for_url("/")
        if path:
            page.goto(path)
        return page

    def saw_status(self, status):
        """Chromium logs a page that is not a 200. Take back the one such line that is expected."""
        self.errors.remove(next(line for line in self.errors if f"status of {status}" in line))

    def close(self):
        for context in self._contexts:
            context.close()


class Session:
    def __init__(self, site, name):
        self.http = httpx2.Client(base_url=site.servers[0].url, timeout=70, verify=False)
        self.http.post("/login/link", data={"token": token_of(link_for(site, name))})
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.http.get("/frame").text)[1]

    def get(self, path, **query):
        return self.http.get(path, params=query or None)

    def post(self, path, **form):
        return self.http.post(path, data={"csrf": self.csrf} | form)

    def send(self, action, verb, **form):
        """Opens the action's page, and sends one of its forms."""
        return self.post(f"{path(action)}/{verb}", **hidden_fields(self.get(path(action))) | form)

    def vote(self, action, decision="approve", **form):
        return self.send(action, "votes", decision=decision, revision=action["revision"], **form)

    def choose(self, decision, *actions):
        """The page that confirms a decision on several."""
        return self.get("/several", decision=decision, action=[each["id"] for each in actions])
