"""A function behind the gate, with no framework."""

import uuid

from foureyes_sdk import ActionError, Client, Pending, current_action

gate = Client()
order_id = f"order-{uuid.uuid4().hex[:8]}"


@gate.tool(wait=0)
def refund_order(order_id: str, amount: float) -> str:
    print(f"paid {amount:g} for {order_id}, idempotency key {current_action().id}")
    return "refunded"


with gate.request(f"req-{order_id}", intent="Refund my order", on_behalf_of="raj"):
    try:
        try:
            print(refund_order(order_id, 800))
        except Pending as pending:
            print(f"waiting for a reviewer: {pending.action.id}", flush=True)
            print(pending.resume(wait=3600))
    except ActionError as error:
        print(error.message)
