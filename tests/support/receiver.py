"""An HTTP receiver on loopback that keeps what it is sent, and can be down, slow or refusing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def data(self):
        return self.json["data"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        post = Post(self.path, {name.lower(): v for name, v in self.headers.items()}, body, 0)
        receiver.arrived.set()
        receiver.open.wait()
        status = receiver.answer(post)
        receiver.attempts.append(post._replace(status=status))
        self.send_response(status)
        for name, value in {"content-length": "0", **receiver.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        """A sender that was killed while it waited is part of some tests."""


class Receiver:
    """`answer` gives the status for a post. Clear `open` to leave senders waiting."""

    def __init__(self):
        self.attempts, self.headers = [], {}
        self.answer = lambda _post: 200
        self.open, self.arrived = threading.Event(), threading.Event()
        self.open.set()
        self._port, self._server = 0, None
        self.up()
        self.url = f"http://127.0.0.1:{self._port}"

    @property
    def accepted(self):
        return [each for each in self.attempts if each.status < 300]

    def up(self):
        self._server = _Server(("127.0.0.1", self._port), _Handler)
        self._server.receiver, self._port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def down(self):
        self.open.set()
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
