"""`foureyes demo`, and every page of the dashboard with the demo's data in it."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.postgres import free_port
from tests.support.site import wait_until

DEMO = [sys.executable, "-m", "foureyes", "demo"]
PAGES = (
    *("/", "/?tab=unknown", "/?tool=none", "/next", "/trace?id=A-1001", "/overview", "/rollout"),
    *("/policy", "/policy/edit", "/audit", "/audit/actions", "/audit/integrity"),
    "/audit/privacy?kind=user&id=noor",
)
SERIOUS_FINDINGS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    scratch, port = tmp_path_factory.mktemp("scratch"), free_port()
    output = tmp_path_factory.mktemp("demo") / "output"
    with output.open("w") as file:
        process = subprocess.Popen(
            [*DEMO, "--stay", "--port", str(port)],
            stdout=file,
            stderr=file,
            env=os.environ | {"TMPDIR": str(scratch)},
        )
    try:
        wait_until(lambda: "Ctrl-C" in output.read_text() or process.poll() is not None, 120)
        links = re.findall(r"http://\S+", output.read_text())
        assert len(links) == 2, output.read_text()
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", links=links, output=output)
    finally:
        process.terminate()
        status = process.wait()
    assert (status, list(scratch.iterdir())) == (0, [])


def signed_in(people, demo, link, **options):
    page = people.stranger(demo.url, **options)
    page.goto(link)
    page.wait_for_url("/")
    return page


@pytest.mark.parametrize("flags", [["--once"], []])
def test_in_a_script_it_tells_its_story_ends_and_leaves_nothing(tmp_path, flags):
    real = {"FOUREYES_HOME": str(tmp_path / "home"), "FOUREYES_DATABASE_URL": "not a database"}
    environment = os.environ | real | {"TMPDIR": str(tmp_path)}

    done = subprocess.run([*DEMO, *flags], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert re.findall(r"^   (\w[\w ]*): (\w+)", done.stdout, re.M) == [
        ("get_order", "succeeded"),
        ("send_return_label", "succeeded"),
        ("refund_order", "denied"),
        ("refund_order", "pending"),
        ("mei votes", "approved"),
        ("The agent claims it and pays", "succeeded"),
        ("Refunds paid", "1"),
    ]
    assert re.search(r'The model is told: .*Not found for order_id: "A-1010"', done.stdout)
    assert "voted by user:mei" in done.stdout
    assert "--stay" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_approving_a_refund_lets_the_scripted_agent_go_on_and_the_ledger_verifies(people, demo):
    page = signed_in(people, demo, demo.links[1])

    page.goto("/?tool=refund_order")
    page.locator(".row .open").filter(has_not=page.locator(".badge")).first.click()
    page.get_by_role("button", name="Approve", exact=True).click()

    expect(page.locator("h1")).to_contain_text("Succeeded")
    wait_until(lambda: "approved by user:omar, so the agent ran it" in demo.output.read_text())
    page.goto("/audit/integrity")
    page.get_by_role("button", name="Verify now").click()
    expect(page.locator(".report")).to_contain_text("The ledger verifies.")


def test_every_page_fits_a_phone_and_axe_finds_nothing_serious(people, demo, node_modules):
    axe = (node_modules / "axe-core" / "axe.min.js").read_text(encoding="utf-8")
    page, stranger = signed_in(people, demo, demo.links[0]), people.stranger(demo.url)
    findings = []

    for window, path in [*((page, path) for path in PAGES), (stranger, "/login")]:
        window.goto(path)
        window.evaluate(axe)
        for width, scheme in ((1280, "light"), (375, "dark")):
            window.set_viewport_size({"width": width, "height": 800})
            window.emulate_media(color_scheme=scheme)
            findings += [(path, scheme, each) for each in window.evaluate(SERIOUS_FINDINGS)]
            if window.evaluate("document.documentElement.scrollWidth") > width:
                findings.append((path, width, "wider than the window"))

    assert findings == []
