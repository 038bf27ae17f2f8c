"""The payments that really happened, in a file that outlives any process."""

import json
import os
import signal
from pathlib import Path


def pay(order_id, amount):
    with open(os.environ["BANK_FILE"], "a") as file:
        file.write(json.dumps([order_id, amount]) + "\n")
    if os.environ.get("BANK_KILLS"):
        os.kill(os.getpid(), signal.SIGKILL)
    if amount == 13:
        raise TimeoutError("the bank did not answer")
    if amount == 14:
        raise LookupError("no such account")
    return {"refund_id": f"refund-{order_id}", "paid": amount}


def payments():
    path = Path(os.environ["BANK_FILE"])
    lines = path.read_text().splitlines() if path.exists() else []
    return sorted(tuple(json.loads(line)) for line in lines)
