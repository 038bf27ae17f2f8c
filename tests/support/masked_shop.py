"""A shop whose policy masks customers' data, and one conversation that is full of it."""

from ledger import codec
from tests.support.site import POLICY as BASE

PHONE, ID_CARD, CARD = "13812345678", "110101199003071234", "6222020200112233445"
PASSWORD = "hunter2-Correct!"
SECRETS = (PHONE, ID_CARD, CARD, PASSWORD)

POLICY = (
    BASE.replace(
        "    editable: [amount]\n",
        "    editable: [amount, note, id_card, contacts]\n"
        "    mask: [args.id_card, args.contacts.phone, facts.order.phone, result.card]\n",
    )
    .replace("order_id: {type: string},", "id_card: {maxLength: 18}, order_id: {type: string},")
    .replace("      properties: {id", "      properties: {note: {maxLength: 80}, id")
    .replace(
        "members:",
        '  privacy: {grants: [reveal]}\nmembers:\n  "user:pia": [privacy, auditor, finance]',
    )
)
REFUND = {"order_id": "W1", "amount": 90, "id_card": ID_CARD, "note": f"call {PHONE} first"}
FACTS = {"order": {"phone": PHONE, "region": "east"}}


def leaked(value):
    text = value if isinstance(value, str) else codec.dumps(value).decode()
    return [secret for secret in SECRETS if secret in text]
