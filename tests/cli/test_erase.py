"""`foureyes erase`, as a person and as a script use it."""

import os
import pty
import re
import subprocess
import sys

ERASE = ("erase", "--user", "kim", "--reason", "Ticket 12")


def read_order(bot, request_id, user):
    return bot.propose("get_order", {"order_id": "K1"}, request_id=request_id, on_behalf_of=user)


def test_a_dry_run_lists_what_it_leaves_and_its_digest_binds_the_erasure(tenant):
    bot = tenant.client("agent:bot")
    first, by_staff = read_order(bot, "chat", "kim"), read_order(bot, "desk", "sam")
    shown = tenant.cli("erase", "--user", "kim", "--dry-run").stdout
    assert re.search(r"chat .* K1\nWould leave 1 action .* --include related.\n +desk ", shown)
    read_order(bot, "later", "kim")

    def erase(printed):
        return tenant.cli(*ERASE, "--digest", re.search(r"--digest (\w+)", printed)[1], check=False)

    refused = erase(shown)
    assert refused.returncode == 1 and "has changed" in refused.stderr
    assert "later" in refused.stdout and not bot.read(first)["erased"]

    assert "Left 1 action" in erase(refused.stdout).stdout
    assert (bot.read(first)["erased"], bot.read(by_staff)["erased"]) == (True, False)
    tenant.cli(*ERASE, "--include", "related")
    assert bot.read(by_staff)["erased"]


def test_at_a_terminal_it_erases_only_what_it_showed(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")
    first = read_order(bot, "chat", "kim")

    def answer(typed, meanwhile=lambda: None):
        ours, theirs = pty.openpty()
        command, printed = [sys.executable, "-m", "foureyes", *ERASE], b""
        environment = sqlite_tenant.environment()
        with subprocess.Popen(command, env=environment, stdin=theirs, stdout=theirs) as process:
            os.close(theirs)
            while b"for good?" not in printed:
                printed += os.read(ours, 4096)
            meanwhile()
            os.write(ours, typed)
        os.close(ours)
        return process.returncode, bot.read(first)["erased"]

    assert answer(b"\n") == (1, False)
    assert answer(b"y\n", lambda: read_order(bot, "later", "kim")) == (1, False)
    assert answer(b"y\n") == (0, True)
