import json
import stat
from contextlib import closing
from importlib import import_module

import pytest

from foureyes.settings import misspelt_settings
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
    [(("--tool", "add_tags"), "Did you mean 'add_tag'?"), (("--cap", "medium_risk"), "highest")],
)
def test_a_hold_that_lowers_nothing_fails_unless_it_is_meant(sqlite_tenant, option, hint):
    run = sqlite_tenant.cli("hold", "place", "--reason", "drill", *option, check=False)
    meant = sqlite_tenant.cli("hold", "place", "--reason", "drill", *option, "--ahead")

    assert run.returncode == 1 and hint in run.stderr
    assert meant.stdout.startswith("hold_") and hint in meant.stderr


@pytest.mark.parametrize(
    "command",
    [
        "hold place --reason drill --tool add_tag --tool=get_order",
        "verify --checkpoint january.txt --checkpoint february.txt",
    ],
)
def test_no_value_of_a_repeated_option_is_dropped(sqlite_tenant, command):
    run = sqlite_tenant.cli(*command.split(), check=False)

    assert (run.returncode, run.stdout) == (2, "") and "takes one value" in run.stderr


def test_a_legal_hold_that_protects_nothing_fails_unless_it_is_meant(sqlite_tenant):
    place = ("legal-hold", "place", "--reason", "Case 4")

    run = sqlite_tenant.cli(*place, "A1", check=False)
    meant = sqlite_tenant.cli(*place, "B2", "--ahead", "--json")

    assert run.returncode == 1 and "nothing is protected" in run.stderr
    assert json.loads(meant.stdout)["events"] == 0


def test_an_empty_search_points_at_what_may_be_misspelt(sqlite_tenant):
    sqlite_tenant.client("agent:bot").propose("add_tag", {})
    one_day = ("--since", "2030-01-01", "--until", "2030-01-01")

    run = sqlite_tenant.cli("audit", "--tool", "add_tag", "--user", "rja", *one_day)

    assert "--user 'rja'" in run.stderr and "--tool" not in run.stderr
    assert "--until is not included" in run.stderr


def test_a_first_policy_says_where_it_went(sqlite_tenant, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    misspelt = f"{sqlite_tenant.tenant}-x"

    run = sqlite_tenant.cli("policy", "apply", tmp_path / "policy.yaml", "--tenant", misspelt)

    assert f"first policy of the tenant {misspelt}, on sqlite:" in run.stderr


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
        (["verify", "--key", "kye.txt"], {}, "no such file"),
        (["export", "--out", "no-such-folder/report.xlsx"], {}, "Name a .csv file"),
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


def test_an_empty_list_of_a_misspelt_tenant_says_so(sqlite_tenant):
    misspelt = f"{sqlite_tenant.tenant}x"

    listed = sqlite_tenant.cli("hold", "list", "--tenant", misspelt)
    key = sqlite_tenant.cli("key", "--tenant", misspelt)
    held = sqlite_tenant.cli(
        "legal-hold", "place", "A1", "--reason", "Case 4", "--tenant", misspelt, check=False
    )

    assert held.returncode == 1
    for run in (listed, key, held):
        assert f"Did you mean '{sqlite_tenant.tenant}'?" in run.stderr


def test_a_reason_cannot_add_a_line_to_a_list(sqlite_tenant):
    placed = sqlite_tenant.cli("hold", "place", "--reason", "one\nhold_9  stopped", "--json")

    [line] = sqlite_tenant.cli("hold", "list").stdout.splitlines()

    assert line.startswith(json.loads(placed.stdout)["id"])


def test_a_leaked_token_is_revoked_in_its_own_tenant(sqlite_tenant):
    made = json.loads(sqlite_tenant.cli("token", "create", "agent:bot", "--json").stdout)

    revoked = sqlite_tenant.cli("token", "revoke", made["token"], FOUREYES_TENANT="default")

    assert revoked.stdout == f"Revoked {made['id']} of agent:bot.\n"


def test_an_export_replaces_only_an_export(sqlite_tenant, tmp_path):
    out, secret = tmp_path / "out", sqlite_tenant.home / "keys" / "token.secret"
    out.touch()
    for format in ("csv", "bundle", "bundle"):
        sqlite_tenant.cli("export", "--out", out, "--format", format)
    (journal := tmp_path / "other.db-wal").touch()
    before = [each.read_bytes() for each in (out, secret, journal)]

    failed = sqlite_tenant.cli("export", "--out", out, "--business-id", "none", check=False)
    refused = [sqlite_tenant.cli("export", "--out", f, check=False) for f in (secret, journal)]

    assert before[0].count(b"log.exported") == 3 and failed.returncode == 1
    assert all(run.returncode == 1 and "no earlier export" in run.stderr for run in refused)
    assert [each.read_bytes() for each in (out, secret, journal)] == before


def test_no_such_actions_is_an_answer_and_a_csv_file_gets_csv(sqlite_tenant, tmp_path):
    sqlite_tenant.cli("export", "--risk", "high", "--out", tmp_path / "none.csv")

    [header] = (tmp_path / "none.csv").read_text("utf-8-sig").splitlines()
    assert header.startswith("action_id,")


def test_a_misspelt_setting_is_pointed_out(monkeypatch):
    import_module("foureyes.server")
    for name in ("DATABASE_URI", "NOTIFY_URL", "KAFKA_BROKERS", "TOKEN", "URL", "PORT", "HOST"):
        monkeypatch.setenv(f"FOUREYES_{name}", "x")

    assert [each.split()[-1] for each in misspelt_settings()] == [
        "FOUREYES_DATABASE_URL?",
        "FOUREYES_NOTIFY_URLS?",
    ]


def test_help_is_whole_and_loads_no_database_or_token_library(sqlite_tenant):
    top = sqlite_tenant.cli("--help", PYTHONPROFILEIMPORTTIME="1")
    listed = sqlite_tenant.cli("hold", "list", PYTHONPROFILEIMPORTTIME="1")

    assert "..." not in top.stdout.partition("Commands:")[2]
    assert " sqlalchemy\n" not in top.stderr and " sqlalchemy\n" in listed.stderr
    assert " jwt\n" not in listed.stderr and " casbin\n" not in listed.stderr


def test_keys_and_a_checkpoint_put_back_by_windows_still_work(new_site):
    with closing(new_site("sqlite")) as site:
        site.apply()
        signed = site.cli("checkpoint").stdout
        for file in (*site.home.glob("keys/*"), site.home / "checkpoints/default.txt"):
            file.write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")

        assert site.cli("checkpoint").stdout == signed
        assert site.cli("token", "create", "agent:bot").stdout


@pytest.mark.parametrize(
    "command",
    [("policy", "apply", "examples/policy.yaml"), ("hold", "place", "--reason", "drill")],
)
def test_a_server_address_is_not_answered_with_a_new_database(sqlite_tenant, tmp_path, command):
    elsewhere = {"FOUREYES_HOME": str(tmp_path / "ci"), "FOUREYES_URL": "http://127.0.0.1:1"}

    run = sqlite_tenant.cli(*command, check=False, **elsewhere)

    assert run.returncode == 1 and "FOUREYES_URL is set" in run.stderr
    assert not (tmp_path / "ci").exists()


def test_a_server_address_is_not_answered_with_a_stray_database(new_site):
    with closing(new_site("sqlite")) as real, closing(new_site("sqlite")) as stray:
        for site in (real, stray):
            site.apply()
        url = real.serve().url

        def hold(site):
            here = {"FOUREYES_URL": url, "FOUREYES_DATABASE_URL": ""}
            return site.cli("hold", "place", "--reason", "drill", check=False, **here)

        never_served = hold(stray)
        stray.serve().kill()
        for run in (never_served, hold(stray)):
            assert run.returncode == 1 and "not known to be that server's" in run.stderr
        while_up = hold(real)
        real.servers[0].kill()
        for run in (while_up, hold(real)):
            assert run.returncode == 0 and str(real.home) in run.stderr


def test_a_policy_is_not_applied_over_a_version_that_its_author_has_not_seen(sqlite_tenant):
    sqlite_tenant.apply(POLICY + "# A colleague's change.\n")

    stale = sqlite_tenant.cli("policy", "rollback", 1, "--base-version", 1, check=False)
    seen = sqlite_tenant.cli("policy", "rollback", 1, "--base-version", 2)

    assert stale.returncode == 1 and "version 2 is in force" in stale.stderr
    assert seen.stdout == "Version 3 is in force.\n"
