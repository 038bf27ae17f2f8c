"""Fills the small disk that TMPDIR names, under a server and its database and log."""

import os
import secrets
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.support.postgres import Postgres
from tests.support.site import Site, wait_until

MAX_DISK_BYTES = 200 << 20


def main(dialect, stack):
    disk = Path(tempfile.gettempdir())
    assert shutil.disk_usage(disk).total < MAX_DISK_BYTES, "TMPDIR must be a small, private disk"
    url = None
    if dialect == "postgresql":
        url = stack.enter_context(closing(Postgres())).create_database()
    site = stack.enter_context(closing(Site(disk / "home", url)))
    site.apply()
    bot, padding = site.client("agent:bot"), secrets.token_hex(50_000)

    def propose(key):
        call = {"request_id": key, "idempotency_key": key, "claim": True}
        return bot.propose("add_tag", {"tag": key, "padding": padding}, **call)

    granted = [propose("before")]
    with (disk / "ballast").open("wb", buffering=0) as ballast, suppress(OSError):
        for _ in range(MAX_DISK_BYTES >> 16):
            ballast.write(bytes(1 << 16))
    for number in range(200):
        if (answer := propose(key := f"full-{number}")).http != 201:
            break
        granted.append(answer)

    assert (answer.http, answer.get("code")) == (503, "database_unavailable"), answer.http
    assert bot.read(granted[0])["status"] == "running"

    os.remove(disk / "ballast")
    again = wait_until(lambda: (answer := propose(key)).http != 503 and answer)
    assert (again.http, again["execute"]) == (201, True)
    assert {each["id"] for each in bot.all("/v1/actions")} == {a["id"] for a in [*granted, again]}
    site.cli("verify")


if __name__ == "__main__":
    with ExitStack() as cleanup:
        main(sys.argv[1], cleanup)
