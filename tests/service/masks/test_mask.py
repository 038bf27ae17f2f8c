"""Masking one value: paths, names of credentials, recurrences, and the way back after an edit."""

import json
import random
from decimal import Decimal

import pytest

from authz.masks import is_credential, mask_path
from foureyes.errors import Invalid
from foureyes.service.masks.edits import with_real_values
from foureyes.service.masks.mask import Mask, Place, secrets_in_call
from foureyes.service.masks.recurrence import Secret, Secrets

PHONE, TWIN = "13812345678", "13899995678"


def mask_of(call, *paths):
    top = Place([mask_path(path) for path in paths])
    return Mask(top, Secrets(secrets_in_call(call, top)))


def shown(call, *paths):
    return mask_of(call, *paths).payload(call)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (PHONE, "138****5678"),
        (int(PHONE), "138****5678"),
        ("123-45-6789", "****89"),
        ("张三", "****"),
        (Decimal("9.5"), "****"),
        (
            [PHONE, {"n": 1, "ok": True, "no": None}],
            ["138****5678", {"n": "****", "ok": True, "no": None}],
        ),
        ({PHONE: "", TWIN: ""}, {"138****5678": "", "138****5678 (2)": ""}),
    ],
)
def test_the_shorter_a_value_the_less_of_it_is_shown(value, expected):
    assert shown({"arguments": {"x": value}}, "args.x") == {"arguments": {"x": expected}}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: data,
        lambda data: [data, data],
        json.dumps,
        lambda data: {"content": [{"type": "text", "text": json.dumps(data)}]},
        lambda data: {"structuredContent": {"result": data}},
    ],
)
@pytest.mark.parametrize("path", ["result.people.pin", "result.people[*].pin", "result.*.pin"])
def test_a_path_leads_through_lists_json_text_and_mcp_results(wrap, path):
    text = json.dumps(shown({"result": wrap({"people": [{"pin": 47, "age": 30}]})}, path))

    assert "47" not in text and "30" in text


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        (PHONE, "电话138 1234 5678。", "电话138****5678。"),
        (PHONE, "+86-138-1234-5678", "+86-138****5678"),
        (PHONE, "１３８１２３４５６７８", "１３８****５６７８"),
        (PHONE, "138\u200b12345678 \ud83d", "138****5678 \ud83d"),
        ("+86 138 1234 5678", f"it is {PHONE}", "it is 138****5678"),
        (f"86{PHONE}", PHONE, "138****5678"),
        (f"0086 {PHONE}", PHONE, "138****5678"),
        ("1-415-555-2671", "415.555.2671", "****71"),
        ("07911 123457", "+44 7911 123457", "+44 ****57"),
        ("021-62345678", "+86 21 6234 5678 or 62345678", "+86 ****78 or ****78"),
        (f"{PHONE} (mobile) / {TWIN}", f"{TWIN} or {PHONE}", "138****5678 or 138****5678"),
        (f"{PHONE} {TWIN}", TWIN, "138****5678"),
        (PHONE, "138/1234/5678 or 138_1234_5678", "138****5678 or 138****5678"),
        (PHONE, "13,812,345,678", "13,****,678"),
        (PHONE, "order 2345678", "order 2345678"),
        ("11010119900307123X", "11010119900307123x", "110****123x"),
        ("ann.lee@example.com", "/?to=ann.lee%40example.com", "/?to=ann****.com"),
        ("张三", "我是张三啊", "我是****啊"),
        ("张三", r'said "\u5f20\u4e09"', r'said "\u5****4e09"'),
        ("123", "cvv 123, not 51234 or 12.3", "cvv ****, not 51234 or 12.3"),
        ("111", "1 111", "1 ****"),
        ("a", "a cat", "a cat"),
    ],
)
def test_a_value_is_found_however_it_is_spelled(value, text, expected):
    assert Secrets([Secret(value, False)]).masked(text) == expected


def test_no_masked_value_survives_among_others_that_overlap_it():
    chance = random.Random(17)
    for _ in range(300):
        values = ["".join(chance.choices("01", k=chance.randint(8, 14))) for _ in range(4)]
        text = "".join(chance.choices([*values, "0", "1", " "], k=8))

        masked = Secrets(Secret(each, False) for each in values).masked(text)

        assert not any(each in masked for each in values), (values, text)


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "newPassword",
        "db_passwd",
        "PWD",
        "token",
        "accessToken",
        "access_tokens",
        "client_secret",
        "secrets",
        "api_key",
        "apikey",
        "APIKey",
        "X-API-Key",
        "aws_secret_access_key",
        "private_key",
        "Authorization",
        "credentials",
        "password_confirmation",
        "支付密码",
    ],
)
def test_these_are_credentials(name):
    assert is_credential(name)
    assert all(mask_of({}).may_change(json.dumps({name: 1}, ensure_ascii=e)) for e in (True, False))


@pytest.mark.parametrize(
    "name",
    [
        "max_tokens",
        "tokens",
        "page_token",
        "nextPageToken",
        "token_count",
        "secret_id",
        "secretary",
        "key",
        "passenger",
        "idempotency_key",
    ],
)
def test_these_are_not(name):
    assert not is_credential(name)


def test_an_agent_cannot_hide_an_amount_by_sending_it_as_a_password():
    arguments = {"amount": 9000, "fee": "9000", "password": "9000"}

    assert shown({"arguments": arguments})["arguments"] == arguments | {"password": "****"}


@pytest.mark.parametrize("value", ["k" * 200 + "9" * 200, 7])
def test_a_complaint_that_may_quote_what_cannot_be_found_names_only_its_field(value):
    quoted = f"{str(value)[:150]} ... {str(value)[-100:]}" if value != 7 else value
    call = {"arguments": {"token": value}, "details": [f"token: {quoted} is wrong"]}

    assert shown(call)["details"] == ["token: ****"]


ANN, BO, CY = ({"name": n, "phone": p} for n, p in (("A", PHONE), ("B", TWIN), ("C", 15500001111)))
REAL = {"people": [ANN, BO, CY], "phones": [PHONE, TWIN], "note": "ring 15500001111"}


def edited(change):
    mask = mask_of({"arguments": REAL}, "args.people.phone")
    seen = mask.field("arguments", REAL)
    return with_real_values(seen | change(seen), REAL, mask)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda seen: {"people": seen["people"][:0:-1]}, {"people": [CY, BO]}),
        (
            lambda seen: {"people": [seen["people"][0] | {"name": "Z"}, *seen["people"][1:]]},
            {"people": [ANN | {"name": "Z"}, BO, CY]},
        ),
        (lambda seen: {"phones": [*seen["phones"], "1"]}, {"phones": [PHONE, TWIN, "1"]}),
        (lambda seen: {"note": "别打155****1111。"}, {"note": "别打15500001111。"}),
        (lambda seen: {"note": "ring 19900002222"}, {"note": "ring 19900002222"}),
    ],
)
def test_an_edit_gets_back_the_real_values_that_it_left(change, expected):
    assert edited(change) == REAL | expected


@pytest.mark.parametrize(
    "change",
    [
        lambda seen: {"phones": seen["phones"][1:]},
        lambda seen: {"people": [seen["people"][1] | {"name": "Z"}]},
        lambda seen: {"note": "ring 155****1112"},
        lambda seen: {"note": "ring 155****11119"},
        lambda seen: {"new": "155****1111"},
    ],
)
def test_an_edit_whose_stars_are_in_doubt_is_refused(change):
    with pytest.raises(Invalid, match="not clear"):
        edited(change)


@pytest.mark.parametrize(
    "result",
    [
        {
            "$foureyes": "truncated",
            "start": '{"n":7,"card":"6222 0202","token":"s3\\"cr3t","x":"',
        },
        {"$foureyes": "truncated", "start": json.dumps(['{"n": 7, "card": "6222 0202"}'])[:-2]},
        {"$foureyes": "object", "repr": "Receipt(n=7, card='6222 0202', token='cr3t')"},
        str({"n": 7, "card": "6222 0202"}),
        '{"n": 7, "card": 62220202, "x": NaN}',
        '{"n": 7, "card": {"number": "6222 0202"}}\n{"n": 8}',
    ],
)
def test_a_field_is_masked_in_text_that_is_nearly_json(result):
    text = json.dumps(shown({"result": result}, "result.card"))

    assert "7" in text and "6222" not in text and "cr3t" not in text


def test_prose_that_begins_with_a_bracket_is_left_alone():
    call = {"arguments": {"subject": "[urgent] password: reset it"}}

    assert shown(call) is call


def test_a_value_from_text_that_is_nearly_json_is_masked_where_it_recurs():
    call = {"result": f"{{'phone': '{PHONE}'}}", "reason": f"ring {PHONE}"}

    assert shown(call, "result.phone")["reason"] == "ring 138****5678"


def test_text_that_is_crowded_with_masked_values_is_masked_whole():
    secrets = Secrets(Secret("1" * length, True) for length in range(3, 8))

    assert secrets.masked("111 " * 250_000) == "****"


def test_a_short_value_is_found_at_any_place_in_a_long_text():
    secrets = Secrets([Secret("abcdefg", True)])

    for before in range(4085, 4100):
        assert secrets.masked("x" * before + " abcdefg y") == "x" * before + " **** y"
