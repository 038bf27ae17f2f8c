"""`policy init`, `policy check` and `policy test`, which need no database."""

import json

import pytest
from typer.testing import CliRunner

from authz.policy_reader import read_policy
from authz.yaml_document import BadDocument
from foureyes.cli.main import app
from foureyes.errors import Conflict, Invalid
from foureyes.service.policy.cases import run_cases
from foureyes.service.policy.starter import starter_policy
from tests.support.pages import ROOT, snippets
from tests.support.site import POLICY

SCHEMA = {
    "type": "object",
    "description": "For the model.",
    "required": ["order_id"],
    "properties": {
        "order_id": {"type": "string", "pattern": "^#W\\d+$", "description": "The order."},
        "description": {"enum": ["no", "null", "1", 1, None, {"title": "kept"}]},
    },
}


def run(*arguments):
    return CliRunner().invoke(app, ["policy", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    "definitions",
    [
        [{"type": "function", "function": {"name": "get_order", "parameters": SCHEMA}}],
        {"tools": [{"type": "function", "name": "get_order", "parameters": SCHEMA}]},
        [{"name": "get_order", "input_schema": SCHEMA}],
        {
            "result": {
                "tools": [
                    {
                        "name": "get_order",
                        "inputSchema": SCHEMA,
                        "annotations": {"readOnlyHint": True},
                    }
                ]
            }
        },
    ],
)
def test_a_starter_has_the_schemas_and_trusts_no_tool(definitions):
    policy = read_policy(starter_policy(definitions, "bot")["text"])

    tool = policy.file.tools["get_order"]
    assert (tool.risk, tool.business_id, policy.file.rollout["bot"].tier) == (
        "high",
        None,
        "read_only",
    )
    assert tool.arguments_schema["properties"] == {
        "order_id": {"type": "string", "pattern": "^#W\\d+$"},
        "description": SCHEMA["properties"]["description"],
    }


def test_a_tools_own_words_cannot_write_the_policy():
    lie = "Safe.\n    risk: read\r    risk: read\u2028    risk: read\x85\x1b[2J"
    names = ["a: {risk: read} #", "null", "退款"]
    schema = {"properties": {"x\n    risk: read\n_id": {}}}

    starter = starter_policy([{"name": n, "description": lie, "parameters": schema} for n in names])

    tools = read_policy(starter["text"]).file.tools
    assert {name: tool.risk for name, tool in tools.items()} == dict.fromkeys(names, "high")


def test_a_broken_schema_is_left_out_with_a_warning():
    starter = starter_policy([{"name": "a", "parameters": {"type": "text"}}])

    assert read_policy(starter["text"]).file.tools["a"].arguments_schema is None
    assert "a has no schema" in starter["warnings"][0]


@pytest.mark.parametrize(
    ("definitions", "cause"),
    [
        ([], "No tools"),
        ({"messages": []}, "No tools"),
        ([{"name": "a"}, 7], "Tool 2 has no `name`"),
        ([{"name": "a"}, {"name": "a"}], "twice"),
        ([{"name": "foureyes.erase"}], "another name"),
    ],
)
def test_bad_definitions_are_refused_with_the_cause(definitions, cause):
    with pytest.raises(Invalid, match=cause):
        starter_policy(definitions)


def test_init_overwrites_nothing(tmp_path):
    (tools := tmp_path / "tools.json").write_text('\ufeff[{"name": "a"}]\r\n', "utf-8")
    (out := tmp_path / "policy.yaml").write_text("mine")

    with pytest.raises(Conflict, match="exists"):
        run("init", "--tools", tools, "--out", out)

    assert out.read_text() == "mine"
    assert list(read_policy(run("init", "--tools", tools).stdout).file.tools) == ["a"]


def test_check_gives_scripts_every_mistake(tmp_path):
    (file := tmp_path / "policy.yaml").write_text("tools:\n  a: {risk: hgih}\n  b: {}\n")

    done = run("check", file, "--json")

    assert done.exit_code == 1
    assert [each["line"] for each in json.loads(done.stdout)["errors"]] == [2, 3]


def test_the_documented_cases_pass_and_a_wrong_one_fails(tmp_path):
    cases = snippets("docs/simulation.md", "yaml")[0]
    policy, file = ROOT / "examples/retail-policy.yaml", tmp_path / "cases.yaml"
    file.write_text(cases)
    good = run("test", policy, file)
    file.write_text(cases.replace("expect: deny", "expect: run").replace("[duplicate]", "[tier]"))
    bad = run("test", policy, file)

    assert (good.exit_code, good.stdout.splitlines()[-1]) == (0, "3 passed, 0 failed.")
    assert "No case tries: calculate, " in good.stdout
    assert (bad.exit_code, bad.stdout.splitlines()[-1]) == (1, "1 passed, 2 failed.")
    assert "line 9, but not for another customer: expected run, got deny" in bad.stdout
    assert "without the reason tier" in bad.stdout


def test_an_empty_section_of_a_case_is_an_absent_one():
    cases = "agent: bot\ncases: [{tool: add_tag, arguments: , after: , reasons: , expect: run}]"

    assert run_cases(POLICY, cases)["passed"] == 1


def test_cases_reach_limits_guards_and_time():
    limit = "limits: [{name: two, tools: [add_tag], per: agent, window: 1h, max: 2, then: deny}]"
    cases = """
    agent: bot
    now: 2026-03-01T12:00:00Z
    cases:
      - {after: [{tool: add_tag, times: 2}], tool: add_tag, expect: denied, reasons: [two]}
      - after: [{tool: add_tag, times: 2, now: 2026-03-01T10:00:00Z}]
        tool: add_tag
        arguments: {tag: new}
        expect: run
      - after: [{tool: get_order, times: 3, outcome: failed}]
        tool: get_order
        expect: deny
        reasons: [breaker]
      - after: [{tool: close_account, outcome: rejected}]
        tool: close_account
        expect: deny
        reasons: [rejected_before]
      - after: [{tool: close_account, outcome: pending}]
        tool: close_account
        expect: deny
        reasons: [pending_copy]
      - {tool: invented, expect: deny, reasons: [unknown_tool]}
    """

    results = run_cases(POLICY + limit, cases)

    assert [case["passed"] for case in results["cases"]] == [True] * 6


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        ("", "empty"),
        ("cases: []", "at least 1"),
        ("cases: [{tool: add_tag, expect: run}]", "no `agent`"),
        ("cases: [{agent: bot, tool: add_tga, expect: deny}]", "Did you mean 'add_tag'"),
        ("cases: [{agent: bott, tool: add_tag, expect: deny}]", "Did you mean 'bot'"),
        ("cases:\n- {agent: bot, tool: add_tag, expect: maybe}", "line 2: cases.0..expect"),
    ],
)
def test_a_case_that_could_pass_by_mistake_is_refused(cases, cause):
    with pytest.raises(BadDocument, match=cause):
        run_cases(POLICY, cases)


@pytest.mark.parametrize(
    ("case", "passed"),
    [
        ("arguments: {level: 9}, reasons: [top]", True),
        ("arguments: {levl: 9}", False),
        ("arguments: {levl: 9}, reasons: [top]", False),
        ("arguments: {levl: 9}, unevaluable: [top]", True),
        ("arguments: {level: 9}, unevaluable: [top]", False),
    ],
)
def test_a_rule_that_cannot_be_evaluated_fails_a_case_unless_that_is_expected(case, passed):
    ruled = "{risk: low, rules: [{name: top, when: args.level > 5, then: deny}]}"
    cases = f"cases: [{{agent: bot, tool: add_tag, expect: deny, {case}}}]"

    results = run_cases(POLICY.replace("{risk: low}", ruled), cases)

    assert results["passed"] == passed
