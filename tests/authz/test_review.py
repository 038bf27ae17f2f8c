"""A restriction that restricts nothing is refused, and one that may not be meant is warned of."""

import pytest

from authz.policy_reader import policy_warnings, read_policy, stored_policy
from authz.yaml_document import BadDocument
from foureyes.service.policy.starter import starter_policy

SOUND = """\
tools:
  look: {risk: read}
  cancel_order:
    risk: medium
    business_id: args.order_id
    editable: [amount]
    schema:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, format: uuid}
        amount: {type: number, maximum: 900}
        urgent: {anyOf: [{type: boolean}, {type: "null"}]}
        reason: {enum: [late, broken]}
        items: {type: array, items: {$ref: "#/$defs/item"}}
      $defs:
        item: {properties: {price: {type: integer}}, additionalProperties: false}
    rules:
      - {name: large, when: "args.amount > 500", then: review}
limits:
  - {name: daily, tools: [cancel_order], sum: args.amount, per: user, max: 5, then: deny}
roles:
  caller: {call: ["*"], deny: ["cancel_*"]}
  admin: {approve: ["*"], grants: [admin]}
members:
  "agent:support-bot": [caller]
  "user:ada": [admin]
  "user:alan": [admin]
rollout:
  support-bot: {tier: low_risk, tools: {}}
"""
WHEN = "args.amount > 500"


def edited(old, new):
    assert SOUND.count(old) == 1
    return SOUND.replace(old, new), SOUND[: SOUND.index(old)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cancel_*", "cancle_*", "Did you mean 'cancel_order'?"),
        ("cancel_*", "Cancel_*", "denies nothing"),
        ("cancel_*", "cancel.*", "denies nothing"),
        ("cancel_*", "cancel", "denies nothing"),
        ("cancel_*", "foureyes.erase", "denies nothing"),
        ("maximum", "maximun", "Did you mean 'maximum'?"),
        ("maximum: 900", "maximum:900", "no such keyword"),
        ("maximum", "maxLength", "for the type string"),
        ("format: uuid", "maximum: 5", "for the type number"),
        ("format: uuid", "format: e-mail", "Did you mean 'email'?"),
        ("{type: integer}", "{type: integer, max: 3}", "no such keyword"),
        ("{type: boolean}", "{type: boolean, then: {const: true}}", "needs `if`"),
        ("[order_id]", "[order_id, amout]", "Did you mean 'amount'?"),
        ("reason: {enum: [late, broken]}", "additionalProperties: false", "Indent it"),
        ("required: [order_id]", "coupon: {type: string}", "under `properties`"),
        (WHEN, "args.amout > 500", "Did you mean 'amount'?"),
        (WHEN, "has(args.amout) && args['amout'] > 5", "Did you mean 'amount'?"),
        (WHEN, "'amout' in args", "Did you mean 'amount'?"),
        (WHEN, "args.items.exists(i, i.cost > 5)", "has no i.cost"),
        (WHEN, "args.amount > '300'", "args.amount is a number, and '300' is a string"),
        (WHEN, "args.order_id in [1]", "never be evaluated"),
        (WHEN, "args.urgent == 'true'", "never be evaluated"),
        (WHEN, "args.items[0].price.startsWith('1')", "must be a string"),
        (WHEN, "args.amount.all(i, i > 1)", "must be an array"),
        (WHEN, "args.amount", "must be a boolean"),
        (WHEN, "args.reason == 'Late'", "Did you mean 'late'?"),
        (WHEN, "args.amount > 500 && args.amount <= 500", "`||`"),
        (WHEN, "facts.a == 'x' && user != '' && facts.a == 'y'", "`||`"),
        (WHEN, "agent == 'suport-bot'", "Did you mean 'support-bot'?"),
        (WHEN, "user == 'user:raj'", "bare name"),
        (WHEN, "null == args.urgent", "on the right"),
        (WHEN, "args.order_id.matches('(?!a)')", "RE2"),
        (WHEN, "now.getHours('Asia/Shangai') > 18", "time zone"),
        (WHEN, "now - timestamp(facts.paid) > duration('30d')", "'30d' is no duration"),
        (WHEN, "false", "never true"),
        ("sum: args.amount", "sum: args.amuont", "Did you mean 'amount'?"),
        ("sum: args.amount", "sum: args.order_id", "must be a number"),
        ("sum: args.amount", "sum: '0'", "adds up nothing"),
        ("args.order_id", "args.orderid", "Did you mean 'order_id'?"),
        ("{risk: read}", "{risk: read, quorum: 2}", "nobody votes"),
        ("  support-bot:", "  suport-bot:", "Did you mean 'support-bot'?"),
        ("tools: {}", "tools: {look: {tier: supervised}}", "runs at every tier"),
        ("tools: {}", "tools: {cancel_order: {tier: read_only, percent: 0}}", "other 100%"),
    ],
)
def test_a_mistake_refuses_a_new_policy_and_is_a_warning_in_a_stored_one(old, new, cause):
    text, line = edited(old, new)

    with pytest.raises(BadDocument) as refused:
        read_policy(text)

    [finding] = refused.value.findings
    assert finding.line == line and cause in finding.message
    assert policy_warnings(stored_policy(text))[0] == finding


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (WHEN, "args.discount > 5", "has no args.discount"),
        (WHEN, "facts.total > '300'", "Remove the quotes"),
        (WHEN, "user in []", "empty list"),
        ('"user:alan": [admin]', '"user:alan": []', "only one person has the admin grant"),
        ("grants: [admin]", "grants: []", "no person has the admin grant"),
        (": [caller]", ": [caller, admin]", "an agent never gets"),
        (": [caller]", ': []\n  "group:x": [caller]\n  "agent:*": [none]', "binds nobody"),
        ("members:", '  shut: {deny: [look]}\nmembers:\n  "agent:support-bto": [shut]', "-bot'?"),
        ("business_id: args.order_id", "", "has no `business_id`"),
        ("editable: [amount]", "editable: [amout]", "Did you mean 'amount'?"),
        ("tools: {}", "tools: {cancel_order: {tier: read_only, percent: 10}}", "other 90%"),
    ],
)
def test_what_may_be_meant_is_warned_of(old, new, cause):
    text = edited(old, new)[0].replace("roles:", "roles:\n  none: {}")

    [warning] = policy_warnings(read_policy(text))

    assert cause in warning.message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (WHEN, "args.amount > 1.5 && args.amount < 2 && args.urgent != null && args.urgent"),
        (WHEN, "args.items.map(i, i.price).exists(args, args > 1) || size(args.items) > 3"),
        (WHEN, "args.reason != 'late' && args.reason in ['broken'] && agent == 'support-bot'"),
        (WHEN, "now - timestamp(facts.paid) > duration('720h') && now.getHours('+08:00') > 18"),
        (WHEN, "args.order_id.matches(r'^\\\\d+é$') || facts.day > '2030-01-01'"),
        (WHEN, "true"),
        ("maximum: 900", "format: double, x-unit: cents, examples: [{maximun: 1}]"),
        ("business_id: args.order_id", "duplicates: arguments"),
        ("sum: args.amount", "sum: '2'"),
    ],
)
def test_a_sound_policy_gets_no_remark(old, new):
    assert policy_warnings(read_policy(edited(old, new)[0])) == []


def test_what_an_older_draft_ignores_is_refused():
    draft = '$schema: "http://json-schema.org/draft-07/schema#"\n      dependentRequired: {}'

    with pytest.raises(BadDocument) as refused:
        read_policy(edited("type: object", draft)[0])

    assert [each.line for each in refused.value.findings if "newer" in each.message] == [9, 12]


def test_a_malformed_file_has_these_mistakes_named_too():
    text = SOUND.replace("medium", "mid").replace("maximum", "max").replace("cancel_*", "x")

    with pytest.raises(BadDocument) as refused:
        read_policy(text)

    assert [each.line for each in refused.value.findings] == [4, 12, 23]


def test_a_starter_leaves_out_and_names_what_would_check_nothing():
    schema = {"properties": {"to": {"type": "string", "format": "phone", "maxLength": 9}}}

    starter = starter_policy([{"name": "a", "parameters": schema}])

    kept = read_policy(starter["text"]).file.tools["a"].arguments_schema
    assert kept == {"properties": {"to": {"type": "string", "maxLength": 9}}}
    assert "properties.to.format" in starter["warnings"][0]
