"""The service's refusals, a policy's mistakes and a verification's findings, in Chinese."""

import ast
import re
from pathlib import Path

import pytest
from babel.messages.pofile import read_po

from foureyes.words.language import LOCALES, language
from foureyes.words.sentences import split
from tests.dashboard.people import hidden_fields, path, refund, words
from tests.dashboard.test_translations import placeholders
from tests.support.site import POLICY

ROOT = Path(__file__).parents[2]
TRANSLATED_IN_FULL = (
    *("authz/review/*.py", "authz/policy_reader.py", "authz/policy_file.py"),
    *("authz/yaml_document.py", "approvals/votes.py", "foureyes/verifier/log.py"),
    *("foureyes/service/**/verification.py", "foureyes/service/**/holds.py"),
)
ENGLISH = '<span lang="en">'


def sentences_in(file):
    """Of the file's messages, with NUL wherever a value is filled in."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    skipped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    skipped |= {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    skipped |= {node.value for node in nodes if getattr(node, "arg", None) == "description"}
    for node in nodes:
        if isinstance(node, ast.JoinedStr | ast.Constant) and node not in skipped:
            parts = getattr(node, "values", [node])
            text = "".join(str(x.value) if isinstance(x, ast.Constant) else "\0" for x in parts)
            without_hints = re.sub(r"(?<=\.)\0+|^\0(?= [A-Z])", "", text)
            if re.search(r" .*[.?]$", without_hints):
                yield from split(re.sub(r"\0(?= [A-Z])", "\0.", without_hints))


def is_translated(sentence):
    filled = (sentence.replace("\0", value) for value in ("a value", "'quoted'", " from a role"))
    return any(map(language("zh-Hans").sentences.translate, filled))


@pytest.mark.parametrize("files", TRANSLATED_IN_FULL)
def test_every_sentence_of_these_modules_is_translated(files):
    found = [each for file in ROOT.glob(files) for each in sentences_in(file)]

    assert found
    assert [each for each in found if not is_translated(each)] == []


def test_a_translation_keeps_every_placeholder():
    with (LOCALES / "zh_Hans.service.po").open("rb") as file:
        for message in filter(lambda each: each.id, read_po(file, abort_invalid=True)):
            assert placeholders(message.string) == placeholders(message.id), message.id


def test_names_stay_as_they_are_and_an_unknown_sentence_stays_in_english():
    said = language("zh-Hans").translated("the schema has no <b>{0}\u202e. The moon is no cheese.")

    assert said == (
        f"schema 中没有 &lt;b&gt;{{0}}&lt;U+202E&gt;。{ENGLISH}The moon is no cheese.</span> "
    )


@pytest.fixture
def in_chinese(desk, session):
    def sign_in(name):
        person = session(desk, name)
        person.post("/preferences", language="zh-Hans")
        return person

    return sign_in


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("risk: low", "risk: lw", "tools.add_tag.risk：不允许使用 'lw'。请使用 'read'"),
        ("args.amount >", "args.amout >", "schema 中没有 args.amout。是否想写 'amount'？"),
        ("> 500", "> '500'", "永远无法求值：args.amount 是数字"),
        ("exclusiveMinimum", "exclusiveMinimun", "JSON Schema 没有这个关键字"),
        ("quorum: 2}\n  unlock", "quorum: 0}\n  unlock", "应不小于 1"),
        ('"user:alan": [admin]', '"user:alan": []', "只有一人拥有 admin 权限"),
        ("roles:", "roles：", "不是有效的 YAML"),
    ],
)
def test_a_policys_mistakes_are_in_chinese(in_chinese, old, new, said):
    text = POLICY.replace(old, new, 1)

    page = in_chinese("ada").post("/policy/edit", text=text, base_version=1, step="check")

    assert said in words(page) and ENGLISH not in page.text


def test_refusals_and_findings_are_in_chinese(in_chinese, bot):
    sam, action = in_chinese("sam"), refund(bot)
    edit = hidden_fields(sam.send(action, "edit", **{"field.amount": "－４００"}))
    pages = {
        "amount：-400 必须大于 0": sam.post(f"{path(action)}/votes", **edit),
        "amount：不是有效的 JSON": sam.send(action, "edit", **{"field.amount": "四百"}),
        "策略中没有工具 'add_tg'": sam.post("/holds", tool="add_tg", cap="stopped", reason="x"),
        "此操作需要 admin": sam.get("/policy"),
        "事件连续无缺": in_chinese("audrey").post("/audit/integrity"),
    }

    for said, page in pages.items():
        assert said in words(page) and ENGLISH not in page.text
