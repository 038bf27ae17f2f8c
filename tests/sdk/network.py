"""An unreliable network in front of the real server."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


class Network(ThreadingHTTPServer):
    """Passes requests on. It can be down, lose or delay answers, and limit a body's size."""

    def __init__(self, upstream, tls=None, host="127.0.0.1"):
        super().__init__((host, 0), _Relay)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.upstream = httpx2.Client(base_url=upstream, timeout=70, trust_env=False)
        self.paths = []
        self.tunnels = []
        """The headers of each request for a tunnel. None is granted."""
        self.down = False
        self.refuses = None
        """The end of the paths that get no answer."""
        self.lose_next_answer_to = None
        self.max_body_bytes = float("inf")
        self.answers_flow = threading.Event()
        self.answers_flow.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()
        self.upstream.close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        network = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if network.down or (network.refuses and self.path.endswith(network.refuses)):
            return
        network.paths.append(self.path)
        if len(body) > network.max_body_bytes:
            self.send_error(413)
            return
        headers = {name: self.headers[name] for name in ("authorization", "content-type")}
        path = self.path[self.path.index("/v1/") :]  # As a proxy, it is sent the whole URL.
        answer = network.upstream.request(self.command, path, content=body, headers=headers)
        if network.lose_next_answer_to and self.path.endswith(network.lose_next_answer_to):
            network.lose_next_answer_to = None
            return
        network.answers_flow.wait()
        with suppress(ConnectionError):
            self.send_response(answer.status_code)
            self.send_header("content-length", str(len(answer.content)))
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_POST = relay

    def do_CONNECT(self):
        self.server.tunnels.append(self.headers)
        self.send_error(407)

    def log_message(self, *_):
        pass
