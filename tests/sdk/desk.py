"""The people's side of a test: Mei, who reviews and audits over HTTP."""

import json
import time
from decimal import Decimal

import httpx2

from foureyes_sdk import wire


def eventually(look, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Desk:
    def __init__(self, url, token):
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self.http = httpx2.Client(base_url=f"{url}/v1", headers=headers, trust_env=False)

    def send(self, method, path, body=None, **query):
        content = None if body is None else wire.encode(body)
        response = self.http.request(method, path, content=content, params=query)
        assert response.is_success, response.text
        return json.loads(response.content or "null", parse_float=Decimal)

    def action(self, action_id):
        return self.send("GET", f"/actions/{action_id}")

    def actions(self, request_id):
        found = self.send("GET", "/actions", request_id=request_id, limit=1000)["items"]
        return sorted(found, key=lambda action: action["created_at"])

    def statuses(self, request_id):
        return [action["status"] for action in self.actions(request_id)]

    def pending(self, request_id, count=1):
        def look():
            found = [a for a in self.actions(request_id) if a["status"] == "pending"]
            return found if len(found) >= count else None

        return eventually(look)

    def trace(self, request_id):
        return self.send("GET", "/traces", request_id=request_id, limit=1000)["items"]

    def notes(self, request_id, kind):
        return [event for event in self.trace(request_id) if event["type"].endswith(kind)]

    def approve(self, action_id, **edits):
        action = self.action(action_id)
        vote = {"decision": "approve", "revision": action["revision"]}
        if edits:
            vote["arguments"] = action["arguments"] | edits
        self.send("POST", f"/actions/{action_id}/votes", vote)

    def reject(self, action_id):
        vote = {"decision": "reject", "revision": 1, "comment": "Not this one."}
        self.send("POST", f"/actions/{action_id}/votes", vote)
