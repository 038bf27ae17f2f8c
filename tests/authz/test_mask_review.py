"""What `policy check` and `policy init` say of masks."""

import pytest

from authz.policy_reader import policy_warnings, read_policy
from authz.yaml_document import BadDocument
from foureyes.service.policy.starter import starter_policy
from tests.support.masked_shop import POLICY


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("args.id_card", "id_card", "start a path with args"),
        ("args.id_card", '"args.cards[0]"', "write only names"),
        ("args.id_card", "args.id_crad", "Did you mean 'id_card'?"),
        ("args.id_card", "args.order_id", "args.order_id is masked, but ids"),
        (
            "roles:",
            "limits: [{name: a, tools: [refund_order], sum: facts.order.phone, per: user, max: 1, "
            "then: deny}]\nroles:",
            "facts.order.phone is masked",
        ),
        ("result.card", "result", "result.refund_id is masked, but ids"),
    ],
)
def test_a_mask_that_would_hide_nothing_is_refused(old, new, said):
    with pytest.raises(BadDocument) as refused:
        read_policy(POLICY.replace(old, new))

    assert said in refused.value.findings[0].message


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("add_tag: {", "add_tag: {unmasked: [args.name], ", "this changes nothing"),
        ("add_tag: {", "add_tag: {business_id: args.token, ", "args.token is masked"),
        ("[privacy, auditor, finance]", "[privacy]", "sees no action"),
        ('"agent:bot": [', '"agent:bot": [privacy, ', "never gets the reveal grant"),
    ],
)
def test_what_may_not_be_meant_is_warned_of(old, new, said):
    def warns(text):
        return any(said in each.message for each in policy_warnings(read_policy(text)))

    assert warns(POLICY.replace(old, new)) and not warns(POLICY)


def test_a_first_policy_masks_what_is_named_like_personal_data():
    def fields(*names, **more):
        return {"type": "object", "properties": {name: {"type": "string"} for name in names} | more}

    people = {"type": "array", "items": fields("name", "phoneNumber")}
    tool = {
        "name": "book",
        "inputSchema": fields(
            "national_id", "order_id", "hotel", "手机号", people=people, email={"type": "boolean"}
        ),
        "outputSchema": fields("card_no", "account_id"),
    }

    text = starter_policy([tool])["text"]

    assert read_policy(text).masks == {
        "book": ("args.national_id", "args.手机号", "args.people.phoneNumber", "result.card_no")
    }
    assert "# business_id: args.order_id" in text
