from datetime import UTC, datetime

import pytest

from authz.assess import Call, assess
from authz.permissions import matches
from authz.policy_reader import policy_warnings, read_policy, stored_policy
from authz.terms import RISKS
from authz.yaml_document import BadDocument
from tests.support.site import POLICY


def findings(text):
    with pytest.raises(BadDocument) as refusal:
        read_policy(text)
    return {finding.line: finding.message for finding in refusal.value.findings}


def effects(text, tool, **fields):
    call = Call("agent:bot", tool, {}, "request", **fields)
    found = assess(read_policy(text), call, (), datetime.now(UTC))
    return [reason.effect for reason in found.reasons]


def test_every_mistake_is_reported_with_its_line():
    found = findings(
        """tools:
          a: {risk: hgih}
          b: {risk: low, quroum: 2}
          c: {risk: low, quorum: 0}
          d: {risk: low, risk: read}
          e: {risk: low, rules: [{name: r, when: "args.x >", then: deny}]}
          f: {risk: low, schema: {$ref: "https://example.com/schema"}}
          g: {risk: low, lease: 5}
          foureyes.erase: {risk: read}
members:
          "user:mei": [finanse]
          mei: []
roles: {finance: {}}
limits: [{name: l, tools: [z], per: user, max: 1, then: deny}]"""
    )

    assert sorted(found) == [2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14]
    assert "Did you mean 'finance'?" in found[11]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("just words", "mapping"),
        ("tools:\n\ta: {risk: low}", "tabs"),
        ("roles: {r: {call: [*]}}", "quotes"),
        ("tools: {}\n---\nroles: {}", "second document"),
        ("tools: \x1b", "control character"),
        ("tools: {a: {risk: low, rules: [{name: r, when: !args.ok, then: deny}]}}", "tag"),
        ("tools: {a: {risk: low, rules: [{name: r, when: size(args), then: deny}]}}", "never true"),
        ("roles: {a: {inherits: [b]}, b: {inherits: [a]}}", "circle"),
        (
            "roles:\n  r0:\n" + "".join(f"  r{n + 1}: {{inherits: [r{n}]}}\n" for n in range(12)),
            "deep",
        ),
        ("a: " + "[" * 100 + "]" * 100, "nested"),
        ("a: " + "[" * 10_000, "nesting"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
    ],
    ids=lambda each: each[:15],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    assert cause in " ".join(findings(text).values())


def test_empty_sections_and_words_that_yaml_once_took_for_booleans_are_harmless():
    policy = read_policy("tools:\n  no: {risk: read, rules: }\nlimits:\nroles:\n  on:\nmembers:\n")

    assert (list(policy.file.tools), list(policy.file.roles)) == (["no"], ["on"])


def test_a_quorum_that_members_cannot_reach_is_warned_of():
    short = read_policy(POLICY.replace('"user:omar": [finance]', ""))

    [warning] = (each for each in policy_warnings(short) if "business_id" not in each.message)

    assert "needs 2 vote(s) from finance, but 1" in warning.message


@pytest.mark.parametrize(
    ("pattern", "tool", "expected"),
    [
        ("*.read", "db.drop", False),
        ("*.read", "dbxread", False),
        ("crm:read", "crm:delete", False),
        ("read", "read_and_delete", False),
        ("a?[b]*", "axb", False),
        ("a?[b]*", "a?[b]c", True),
        ("*.read", "db/main.read", True),
    ],
)
def test_a_pattern_matches_whole_names(pattern, tool, expected):
    assert matches(tool, pattern) is expected


@pytest.mark.parametrize(
    ("tier", "expected"),
    [
        ("read_only", [[], ["suggest"], ["suggest"], ["suggest"]]),
        ("supervised", [[], ["review"], ["review"], ["review"]]),
        ("low_risk", [[], [], ["review"], ["review"]]),
        ("medium_risk", [[], [], [], ["review"]]),
    ],
)
def test_the_matrix_of_tiers(tier, expected):
    text = f"""
    tools: {{{", ".join(f"{risk}: {{risk: {risk}}}" for risk in RISKS)}}}
    roles: {{all: {{call: ["*"]}}}}
    members: {{"agent:*": [all]}}
    rollout: {{bot: {{tier: {tier}}}}}"""

    assert [effects(text, risk) for risk in RISKS] == expected


def test_deny_beats_call_and_concerns_only_call():
    text = POLICY.replace("  auditor:", "  barred: {deny: [add_*]}\n  auditor:")
    text = text.replace('"user:mei": [finance]', '"user:mei": [finance, barred]')

    assert effects(text, "add_tag", on_behalf_of="raj") == []
    assert effects(text, "add_tag", on_behalf_of="mei") == ["deny"]
    assert effects(text, "add_tag", on_behalf_of="MEI") == ["deny"]
    assert read_policy(text).permissions.may_approve("user:mei", "add_tag")


@pytest.mark.parametrize("principal", ["user:finance", "user:group:leads", "agent:mei", "user:MEI"])
def test_a_name_like_a_role_or_a_member_gives_no_rights(principal):
    text = POLICY.replace("members:", 'members:\n  "group:leads": [finance]')
    permissions = read_policy(text).permissions

    assert not permissions.may_approve(principal, "add_tag")
    assert permissions.may_approve("user:anyone", "add_tag", ("leads",))


def test_a_canary_takes_its_share_and_keeps_it_as_it_grows():
    def in_canary(percent):
        entry = (
            f"bot: {{tier: supervised, tools: {{add_tag: {{tier: low_risk, percent: {percent}}}}}}}"
        )
        text = POLICY.replace("bot: {tier: low_risk}", entry)
        return {n for n in range(1000) if not effects(text, "add_tag", business_id=f"#W{n}")}

    assert 75 <= len(in_canary(10)) <= 125
    assert (
        set() == in_canary(0) < in_canary(10) < in_canary(50) < in_canary(100) == set(range(1000))
    )


@pytest.mark.parametrize("name", ["raj", "Raj", "user:raj"])
def test_a_deny_binds_a_person_who_is_named_as_a_principal(name):
    text = POLICY.replace(
        "members:", '  barred: {deny: [add_tag]}\nmembers:\n  "user:raj": [barred]'
    )

    assert effects(text, "add_tag", on_behalf_of=name) == ["deny"]
    assert effects(text, "add_tag", on_behalf_of="lena") == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\ntools: {}\n```", "Remove the lines of ```"),
        ("tools:\n  a:\n    risk:\u00a0low\n    quorum: 2", "no-break spaces"),
        ("tools:\n  a: {risk: low,\u00a0quorum: 2}", "no-break spaces"),
        ("tools:\n  a: {risk: low，quorum}", "full-width"),
    ],
)
def test_text_pasted_from_a_page_is_refused_with_its_cause(text, cause):
    [message] = findings(text).values()

    assert cause in message


@pytest.mark.parametrize(
    ("denied", "cause"),
    [
        ("close_acount", "Did you mean 'close_account'?"),
        ("add_tag，close_account", "full-width"),
        ("add_tag,\u00a0close_*", "no-break spaces"),
    ],
)
def test_a_misspelt_deny_is_refused_unless_it_is_in_the_ledger_already(denied, cause):
    text = POLICY.replace("  auditor:", f"  barred: {{deny: [{denied}]}}\n  auditor:")

    [message] = findings(text).values()

    assert cause in message
    assert "barred" in stored_policy(text).file.roles
