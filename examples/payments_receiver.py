"""A paying system that refunds only what foureyes granted.

    python payments_receiver.py http://127.0.0.1:8000/tenants/default/jwks.json 8500

POST {"order_id": "A1", "amount": 80} to it, with the grant in the header `Foureyes-Grant`.
"""

import json
import sys
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from foureyes_sdk.receiver import GrantRefused, Receiver

receiver = Receiver(sys.argv[1], audience="payments", used="used-grants.sqlite")


class Refunds(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            sent = self.rfile.read(int(self.headers["content-length"]))
            body = json.loads(sent, parse_float=Decimal)
            refund = {"order_id": body["order_id"], "amount": body["amount"]}
        except (KeyError, TypeError, ValueError):
            return self.answer(
                400, {"refused": "bad_request", "detail": "Send order_id and amount."}
            )
        try:
            grant = receiver.accept(self.headers["foureyes-grant"], "refund_order", refund)
        except GrantRefused as refusal:
            return self.answer(403, {"refused": refusal.code, "detail": str(refusal)})
        # The money moves here, and nowhere else.
        return self.answer(200, {"refund_id": f"re_{grant.action_id[-12:]}"})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Refunds) as server:
    print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
