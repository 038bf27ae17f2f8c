"""Stand-ins for Slack and Feishu on loopback, which the makers' real SDKs talk to.

They keep the messages as a room would, refuse what the services' documentation says they refuse,
and make the signed requests that follow a press.
"""

import base64
import hashlib
import hmac
import json
import os
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects_in(child)


class Posted:
    """A message in a room."""

    def __init__(self, service, room, content):
        self.service, self.room, self.content = service, room, content

    @property
    def text(self):
        return self.service.text_of(self.content)

    @property
    def ticket(self):
        """What its buttons carry, or None if it has none."""
        return self.service.ticket_of(self.content)

    @property
    def links(self):
        found = (each.get("url") or each.get("default_url") for each in objects_in(self.content))
        return [each for each in found if each]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        stand_in = self.server.stand_in
        stand_in.received.append(text)
        body = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        status, answer, headers = stand_in.answer(self.path, self.headers, body, text)
        content = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_PATCH = do_POST

    def log_message(self, *_):
        pass


class _StandIn:
    """`received` has every request's body. Name a fault in `faults` to have the next call fail."""

    def __init__(self, clock=time.time):
        self.messages, self.received, self.faults, self.call_times = {}, [], [], []
        self._clock, self._server = clock, ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def cards(self, room=None):
        return [each for each in list(self.messages.values()) if room in (None, each.room)]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _fault(self):
        self.call_times.append(self._clock())
        return self.faults.pop(0) if self.faults else None


class Slack(_StandIn):
    name, TOKEN, SECRET = "slack", "xoxb-test", "signing-secret"
    FAULTS = (
        ("unfit", "invalid_blocks"),
        ("gone", "message_not_found"),
        ("down", "not_in_channel"),
    )

    def __init__(self, clock=time.time):
        super().__init__(clock)
        self.notes = []
        self.environment = {
            "FOUREYES_SLACK_URL": self.url,
            "FOUREYES_SLACK_BOT_TOKEN": self.TOKEN,
            "FOUREYES_SLACK_SIGNING_SECRET": self.SECRET,
        }

    def room(self, name):
        return f"C0{name.upper()}"

    def account(self, name):
        return f"U0{name.upper()}"

    def answer(self, path, headers, body, _text):
        def refused(error):
            return 200, {"ok": False, "error": error}, {}

        if headers["authorization"] != f"Bearer {self.TOKEN}":
            return refused("invalid_auth")
        if path == "/api/chat.postEphemeral":
            self.notes.append((body["user"], self.text_of(body)))
            return 200, {"ok": True}, {}
        if (fault := self._fault()) == "busy":
            return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "30"}
        if fault:
            return refused(dict(self.FAULTS)[fault])
        texts = [each["text"] for each in objects_in(body) if each.get("type") == "text"]
        if len(body["blocks"]) > 50 or not all(texts) or len(self.ticket_of(body) or "") > 2000:
            return refused("invalid_blocks")
        if len(json.dumps(body["blocks"], ensure_ascii=False)) > 13_000:
            return refused("msg_blocks_too_long")
        room, timestamp = body["channel"], body.get("ts") or f"{time.time():.6f}"
        if path == "/api/chat.postMessage":
            # A member's id is good for posting only. The conversation has another.
            conversation = "D" + room[1:] if room.startswith("U") else room
            self.messages[conversation, timestamp] = Posted(self, room, body)
            return 200, {"ok": True, "channel": conversation, "ts": timestamp}, {}
        if (room, timestamp) not in self.messages:
            return refused("message_not_found")
        self.messages[room, timestamp].content = body
        return 200, {"ok": True, "channel": room, "ts": timestamp}, {}

    def text_of(self, content):
        return "".join(each["text"] for each in objects_in(content) if each.get("type") == "text")

    def ticket_of(self, content):
        return next((e["value"] for e in objects_in(content) if e.get("type") == "button"), None)

    def parsed_text(self, content):
        """The parts in which Slack would act on a mention, a link or markup."""
        marked = [each["text"] for each in objects_in(content) if each.get("type") == "mrkdwn"]
        return [content["text"], *marked]

    def press(self, card, who, decision, comment=None, ticket=None, age=0, key=SECRET):
        """The request that Slack would send: its body and headers."""
        button = {"type": "button", "action_id": decision, "value": ticket or card.ticket}
        field = {"type": "plain_text_input", "value": comment}
        payload = {
            "type": "block_actions",
            "user": {"id": self.account(who), "name": who},
            "container": {"type": "message", "channel_id": card.room},
            "state": {"values": {"comment": {"comment": field}}},
            "actions": [button | {"action_ts": f"{time.time():.6f}"}],
        }
        body, now = urlencode({"payload": json.dumps(payload)}), str(int(time.time() - age))
        signature = hmac.new(key.encode(), f"v0:{now}:{body}".encode(), "sha256").hexdigest()
        return body, {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature}"}

    def said(self, _response):
        return self.notes.pop()[1]


class Feishu(_StandIn):
    name, KEY, TOKEN = "feishu", "encrypt-key", "verification-token"
    FAULTS = (("unfit", 230028), ("gone", 230011), ("down", 230002))

    def __init__(self, clock=time.time):
        super().__init__(clock)
        self.environment = {
            "FOUREYES_FEISHU_URL": self.url,
            "FOUREYES_FEISHU_APP_ID": f"cli_{uuid.uuid4().hex}",
            "FOUREYES_FEISHU_APP_SECRET": "app-secret",
            "FOUREYES_FEISHU_ENCRYPT_KEY": self.KEY,
            "FOUREYES_FEISHU_VERIFICATION_TOKEN": self.TOKEN,
        }

    def room(self, name):
        return f"oc_{name}"

    def account(self, name):
        return f"ou_{name}"

    def answer(self, path, headers, body, text):
        def refused(code, status=400, more=()):
            return status, {"code": code, "msg": "refused"}, dict(more)

        if path == "/open-apis/auth/v3/tenant_access_token/internal":
            if body["app_secret"] != "app-secret":
                return refused(10014, 200)
            return 200, {"code": 0, "tenant_access_token": "t-test", "expire": 7200}, {}
        if headers["authorization"] != "Bearer t-test":
            return refused(99991663)
        if (fault := self._fault()) == "busy":
            return refused(99991400, 429, {"x-ogw-ratelimit-reset": "30"})
        if fault:
            return refused(dict(self.FAULTS)[fault])
        card = json.loads(body["content"])
        if len(text.encode()) > 30_000:
            return refused(230025)
        if (
            sum("tag" in each for each in objects_in(card)) > 200
            or not card["config"]["update_multi"]
        ):
            return refused(230099)
        if "?" not in path:
            self.messages[path.removeprefix("/open-apis/im/v1/messages/")].content = card
            return 200, {"code": 0, "data": {}}, {}
        room, message_id = body["receive_id"], f"om_{body['uuid']}"
        if not path.endswith("=open_id" if room.startswith("ou_") else "=chat_id"):
            return refused(230001)
        self.messages.setdefault(message_id, Posted(self, room, card))
        return 200, {"code": 0, "data": {"message_id": message_id}}, {}

    def text_of(self, content):
        return "\n".join(each["content"] for each in objects_in(content) if "content" in each)

    def ticket_of(self, content):
        return next((each["ticket"] for each in objects_in(content) if "ticket" in each), None)

    def parsed_text(self, content):
        texts = (each for each in objects_in(content) if "content" in each)
        return [each["content"] for each in texts if each["tag"] != "plain_text"]

    def press(self, card, who, decision, comment=None, ticket=None, age=0, key=KEY):
        header = {
            "event_id": uuid.uuid4().hex,
            "token": self.TOKEN,
            "create_time": str(int((time.time() - age) * 1e6)),
            "event_type": "card.action.trigger",
        }
        value = {"decision": decision, "ticket": ticket or card.ticket}
        event = {
            "operator": {"open_id": self.account(who)},
            "action": {"tag": "button", "value": value, "form_value": {"comment": comment or ""}},
            "context": {"open_chat_id": card.room},
        }
        return self.request({"schema": "2.0", "header": header, "event": event}, key)

    def request(self, payload, key=KEY):
        """Encrypted with the app's key, and signed with `key`."""
        vector, padder = os.urandom(16), padding.PKCS7(128).padder()
        aes = algorithms.AES(hashlib.sha256(self.KEY.encode()).digest())
        padded = padder.update(json.dumps(payload).encode()) + padder.finalize()
        box = Cipher(aes, modes.CBC(vector)).encryptor().update(padded)
        body = json.dumps({"encrypt": base64.b64encode(vector + box).decode()})
        now, nonce = str(int(time.time())), uuid.uuid4().hex
        return body, {
            "X-Lark-Request-Timestamp": now,
            "X-Lark-Request-Nonce": nonce,
            "X-Lark-Signature": hashlib.sha256(f"{now}{nonce}{key}{body}".encode()).hexdigest(),
        }

    def said(self, response):
        return response.json()["toast"]["content"]
