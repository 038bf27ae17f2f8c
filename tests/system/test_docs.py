"""The READMEs and the core pages, held against the product."""

import re

import pytest

from authz.policy_reader import policy_warnings, read_policy
from foureyes.service.access.tokens import list_tokens
from tests.support.pages import ROOT, shell, snippets

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_leads_to_a_governed_call(sqlite_tenant, readme):
    assert not [
        page for page in ROOT.glob("docs/*.md") if page.name not in (ROOT / readme).read_text()
    ]
    set_up = snippets(readme, "sh")[1].partition("foureyes serve")[0]

    shell(sqlite_tenant, f"{set_up}\npython <<'END'\n{snippets(readme, 'python')[0]}END")

    assert "refund_order on A1: succeeded" in sqlite_tenant.cli("trace", "req-1").stdout
    assert "login" in {token["kind"] for token in sqlite_tenant.write(list_tokens)}


def test_the_api_page_takes_a_refund_through_its_life(sqlite_tenant):
    sqlite_tenant.apply((ROOT / "examples/policy.yaml").read_text())

    printed = shell(sqlite_tenant, *snippets("docs/http-api.md", "sh"))

    assert printed.startswith('"approved"\n"succeeded"\n')


def test_the_api_page_names_only_codes_that_exist():
    table = (ROOT / "docs/http-api.md").read_text().partition("| status | codes |")[2]
    codes = re.findall(r"`([a-z_]+)`", table.partition("## Limits")[0])
    packages = ("approvals", "authz", "foureyes")
    source = "".join(file.read_text() for each in packages for file in (ROOT / each).rglob("*.py"))

    assert len(codes) > 30
    assert [code for code in codes if f'"{code}"' not in source] == []


def test_the_policy_page(sqlite_tenant, tmp_path):
    policy, rollout = snippets("docs/policy.md", "yaml")
    (tmp_path / "policy.yaml").write_text(policy)

    printed = shell(sqlite_tenant, *snippets("docs/policy.md", "sh"), folder=tmp_path)

    assert "Version 2 is in force" in printed and "Lifted hold_" in printed
    for text in (policy, policy.partition("rollout:")[0] + rollout):
        assert policy_warnings(read_policy(text)) == []
