"""A real browser, and people who are signed in: with it, or over plain HTTP."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import missing
from tests.dashboard.people import People, Session

NODE_MODULES = Path(__file__).with_name("node_modules")
PATIENCE_MS = 30_000
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


# For one module at a time: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser(not_quick):
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        missing("Chromium is not installed: apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def people(browser):
    """Opens browser windows. Any error in their consoles fails the test."""
    people = People(browser, PATIENCE_MS)
    yield people
    people.close()
    assert people.errors == []


@pytest.fixture(scope="session")
def node_modules():
    if not (shutil.which("node") and NODE_MODULES.is_dir()):
        missing("Install Node.js, then run: npm ci --prefix tests/dashboard")
    return NODE_MODULES


@pytest.fixture
def session():
    """Signs a person in over HTTP, with no browser."""
    opened = []

    def sign_in(site, name):
        opened.append(Session(site, name))
        return opened[-1]

    yield sign_in
    for each in opened:
        each.http.close()


@pytest.fixture
def desk(sqlite_tenant):
    return sqlite_tenant


@pytest.fixture
def bot(desk):
    return desk.client("agent:bot")
