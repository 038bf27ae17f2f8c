"""Signing people in to the dashboard of an installation under test."""

import re
from urllib.parse import parse_qs, urlsplit

import httpx2

from foureyes.service.sign_in import issue_link


def refund(bot, order="A1", amount=80, **fields):
    return bot.propose("refund_order", {"order_id": order, "amount": amount}, **fields)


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

    def vote(self, action, decision="approve", **form):
        fields = {"decision": decision, "revision": action["revision"]} | form
        return self.post(f"/actions/{action['id']}/votes", **fields)
