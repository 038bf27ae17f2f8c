"""The commands, run as the documentation shows them."""

import re

from tests.support.pages import ROOT, shell, snippets


def test_the_audit_page(sqlite_story, tmp_path):
    printed = shell(sqlite_story.site, *snippets("docs/audit.md", "sh"), folder=tmp_path)

    assert re.search(r"close_account +high +pending", printed)
    assert "The log extends the checkpoint that you kept" in printed
    bundle = tmp_path / "log.jsonl"
    assert bundle.stat().st_mode & 0o777 == 0o600

    bundle.write_bytes(bundle.read_bytes().replace(b"Checked with Ann", b"Checked"))
    nowhere = {"FOUREYES_HOME": str(tmp_path / "none"), "FOUREYES_DATABASE_URL": "none"}
    failed = sqlite_story.site.cli("verify", bundle, check=False, **nowhere)
    assert (failed.returncode, failed.stdout.split("\n")[0]) == (
        1,
        "FAILED. The first bad event is 8.",
    )
    assert not (tmp_path / "none").exists()


def test_the_erasure_page(sqlite_story, tmp_path):
    printed = shell(sqlite_story.site, *snippets("docs/erasure.md", "sh"), folder=tmp_path)

    assert "Would erase 6 payloads" in printed and "Erased 6 payloads" in printed
    assert sqlite_story.now(sqlite_story.refund)["erased"]


def test_each_promise_names_tests_that_exist():
    page = (ROOT / "docs/guarantees.md").read_text()
    named = re.findall(r"\[(test_\w+)\]\(\.\./(\S+?\.py)\)", page)

    assert len(named) == page.count("[test_") > 15
    for test, path in named:
        assert f"def {test}(" in (ROOT / path).read_text(), test
