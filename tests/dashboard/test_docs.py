"""The snippets and settings of docs/dashboard.md."""

import subprocess

from foureyes.dashboard.settings import DashboardSettings
from tests.dashboard.people import refund
from tests.support.pages import page, snippets

PATH = "docs/dashboard.md"
LOGIN, STREAM = snippets(PATH, "sh")
[MEMBERS] = snippets(PATH, "yaml")


def first_line_with(start, command, site, **variables):
    environment = site.environment(**variables)
    with subprocess.Popen(
        f"exec {command}", shell=True, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        line = next(line for line in process.stdout if line.startswith(start))
        process.kill()
    return line


def test_the_commands_work(desk, bot):
    action, url = refund(bot), desk.servers[0].url

    link = first_line_with("http", LOGIN, desk, FOUREYES_PUBLIC_URL=url)
    event = first_line_with("data:", STREAM, desk, URL=url, TOKEN=bot.token)

    assert "Continue as mei" in bot.http.get(link.strip()).text
    assert action["id"] in event


def test_the_policy_is_valid_and_every_setting_is_listed(desk):
    assert desk.apply(MEMBERS) == 2
    for name in DashboardSettings.model_fields:
        assert f"`FOUREYES_{name.upper()}`" in page(PATH)
