import json
import stat

import pytest

from tests.support.site import POLICY, Client


def test_a_policy_saved_by_windows_is_the_same_policy(sqlite_tenant, tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text(POLICY, encoding="utf-8-sig", newline="\r\n")

    assert "No change" in sqlite_tenant.cli("policy", "apply", file).stdout
    assert sqlite_tenant.cli("policy", "show").stdout == POLICY


@pytest.mark.parametrize(
    ("content", "cause"),
    [(POLICY.replace("low}", "lwo}").encode(), "line 4"), (POLICY.encode("utf-16"), "UTF-8")],
    ids=["mistake", "utf-16"],
)
def test_a_bad_policy_is_refused_and_the_old_one_stays(sqlite_tenant, tmp_path, content, cause):
    (tmp_path / "policy.yaml").write_bytes(content)

    run = sqlite_tenant.cli("policy", "apply", tmp_path / "policy.yaml", check=False)

    assert run.returncode == 1 and cause in run.stderr
    assert sqlite_tenant.write(lambda transaction: transaction.policy.text) == POLICY


def test_a_token_is_created_listed_and_revoked(sqlite_tenant):
    token = sqlite_tenant.cli("token", "create", "agent:bot").stdout.removesuffix("\n")
    bot = Client(sqlite_tenant.servers[0].url, token)
    assert bot.get("/v1/tools").http == 200

    sqlite_tenant.cli("token", "revoke", "agent:bot")

    [listed] = json.loads(sqlite_tenant.cli("token", "list", "--json").stdout)
    assert (listed["status"], bot.get("/v1/tools").http) == ("revoked", 401)


def test_the_kill_switch_works_from_a_terminal(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")

    hold = sqlite_tenant.cli("hold", "place", "--reason", "drill").stdout.strip()
    stopped = bot.propose("get_order", {})
    sqlite_tenant.cli("hold", "lift", hold)

    assert (stopped["status"], bot.propose("get_order", {})["status"]) == ("denied", "approved")


@pytest.mark.parametrize(
    ("option", "hint"),
    [(("--tool", "add_tags"), "Did you mean 'add_tag'?"), (("--tenant", "defualt"), "--tenant")],
)
def test_a_hold_on_a_misspelt_name_fails(sqlite_tenant, option, hint):
    run = sqlite_tenant.cli("hold", "place", "--reason", "drill", *option, check=False)

    assert (run.returncode, run.stdout) == (1, "") and hint in run.stderr


def test_a_trace_shows_hidden_characters_and_marks_its_folds(sqlite_tenant):
    text = "\x1b[2J\u202e\u200b\x9b" + "x" * 5000 + "the last line"
    sqlite_tenant.client("agent:bot").propose("add_tag", {"text": text}, request_id="r")

    folded, full, as_json = (
        sqlite_tenant.cli("trace", "r", *flags).stdout for flags in ([], ["--full"], ["--json"])
    )

    assert "<U+202E><U+200B>" in folded and "more: use --full" in folded
    assert "the last line" in full
    assert not set("\x1b\u202e\u200b\x9b") & set(folded + full + as_json)
    assert json.loads(as_json)["items"][0]["payload"]["arguments"]["text"] == text


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["token", "create", "bot"], {}, "agent:NAME"),
        (["policy", "apply", "no-such-file.yaml"], {}, "No such file"),
        (["trace", "nothing"], {}, "Nothing in tenant"),
        (["rebuild", "--tenant", "Not Valid"], {}, "no tenant name"),
        (["token", "list"], {"FOUREYES_DATABASE_URL": "mysql://x"}, "postgresql://"),
    ],
)
def test_a_mistake_gets_its_cause(sqlite_tenant, arguments, environment, cause):
    run = sqlite_tenant.cli(*arguments, check=False, **environment)

    assert (run.returncode, run.stdout) == (1, "") and cause in run.stderr


def test_the_keys_and_the_database_are_private(sqlite_tenant):
    files = [sqlite_tenant.home / "foureyes.db", *(sqlite_tenant.home / "keys").glob("*.*")]

    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
