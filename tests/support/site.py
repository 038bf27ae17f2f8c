"""An installation under test: its home, its database, and real server processes on it."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta

import httpx2

from foureyes.service.access.tokens import issue_token
from foureyes.service.policy.versions import apply_policy
from foureyes.service.service import Service, operator
from foureyes.settings import Settings
from ledger import codec
from tests.support.postgres import free_port

POLICY = """
tools:
  get_order: {risk: read, business_id: args.order_id}
  add_tag: {risk: low}
  close_account: {risk: high, quorum: 2}
  unlock_account: {risk: high}
  refund_order:
    risk: medium
    schema:
      type: object
      required: [order_id, amount]
      properties: {order_id: {type: string}, amount: {type: number, exclusiveMinimum: 0}}
    business_id: args.order_id
    related_ids: [facts.owner, result.refund_id]
    editable: [amount]
    rules:
      - {name: large, when: "args.amount > 500", then: review, approvers: finance, quorum: 2}
roles:
  support: {call: ["*"]}
  supervisor: {approve: ["*"], grants: [halt]}
  finance: {inherits: [supervisor]}
  auditor: {grants: [audit]}
  admin: {grants: [admin, audit, halt]}
members:
  "agent:bot": [support]
  "agent:other": [support]
  "user:*": [support]
  "user:sam": [supervisor]
  "user:mei": [finance]
  "user:omar": [finance]
  "user:audrey": [auditor]
  "user:ada": [admin]
  "user:alan": [admin]
rollout:
  bot: {tier: low_risk}
  other: {tier: medium_risk}
"""


def wait_until(condition, seconds=20):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.02)
    return value


class Clock:
    """Real time, plus whatever a test has skipped."""

    def __init__(self):
        self.offset = timedelta()

    def __call__(self):
        return datetime.now(UTC) + self.offset

    def skip(self, **duration):
        self.offset += timedelta(**duration)


class Site:
    """`service` works on the database directly, as the command line does, with its own `clock`."""

    def __init__(self, home, database_url=None, tenant="default"):
        self.home, self.database_url, self.tenant = home, database_url, tenant
        self.clock = Clock()
        self.service = Service(Settings(home=home, database_url=database_url), self.clock)
        self.servers = []

    def elsewhere(self, home):
        """Another machine: the same database and keys, and a home of its own."""
        shutil.copytree(self.home / "keys", home / "keys")
        return Site(home, self.database_url or f"sqlite:///{self.home / 'foureyes.db'}")

    def for_tenant(self, tenant):
        """The same installation, with another default tenant."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, tenant=tenant)
        return other

    @property
    def operator(self):
        return operator(self.tenant)

    def write(self, command):
        return self.service.write(self.operator, command)

    def apply(self, policy=POLICY):
        return self.write(lambda transaction: apply_policy(transaction, policy))

    def token(self, principal, **options):
        secret = self.service.token_secret
        return self.write(
            lambda transaction: issue_token(transaction, secret, principal, **options)
        )

    def environment(self, **extra):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("FOUREYES_")}
        ours = {"FOUREYES_HOME": str(self.home), "FOUREYES_DATABASE_URL": self.database_url or ""}
        path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        return inherited | ours | {"FOUREYES_TENANT": self.tenant, "PATH": path} | extra

    def cli(self, *arguments, check=True, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "foureyes", *map(str, arguments)],
            env=self.environment(**environment),
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def serve(self, *arguments, **environment):
        self.servers.append(Server(self, arguments, environment))
        return self.servers[-1].start()

    def client(self, principal, server=None):
        """An HTTP client with a new token. Starts a server if there is none."""
        server = server or (self.servers[0] if self.servers else self.serve())
        server.clients.append(Client(server.url, self.token(principal)))
        return server.clients[-1]

    def close(self):
        for server in self.servers:
            server.kill()
            for client in server.clients:
                client.http.close()
        self.service.close()


class Server:
    def __init__(self, site, arguments, environment):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = site.home / f"server-{self.port}.log"
        self.clients = []
        self._command = [sys.executable, "-m", "foureyes", "serve", "--port", str(self.port)]
        self._command += arguments
        self._environment = site.environment(**environment)

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdout=log, stderr=log, start_new_session=True
            )
        with httpx2.Client(verify=False) as http:
            wait_until(lambda: self._is_up(http), seconds=90)
        return self

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, 9)
        self.process.wait()

    def _is_up(self, http):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return http.get(f"{self.url}/readyz").status_code == 200
        except httpx2.TransportError:
            return False


class Answer(dict):
    """A JSON object with exact numbers. `http` is its status code."""

    def __init__(self, response):
        super().__init__(codec.loads(response.content or b"{}"))
        self.http, self.headers = response.status_code, response.headers


class Client:
    def __init__(self, url, token):
        self.token = token
        # There is no TLS here, and loading the trust store is most of the cost of a client.
        self.http = httpx2.Client(
            base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=70, verify=False
        )

    def get(self, path, **query):
        return Answer(self.http.get(path, params=query))

    def post(self, path, **body):
        return Answer(self.http.post(path, content=codec.dumps(body)))

    def delete(self, path):
        return Answer(self.http.delete(path))

    def all(self, path, **query):
        page = self.get(path, **query)
        assert page.http == 200, page
        rest = (
            self.all(path, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        )
        return page["items"] + rest

    def propose(self, tool, arguments, **fields):
        fresh = {"request_id": uuid.uuid4().hex, "idempotency_key": uuid.uuid4().hex}
        return self.post("/v1/actions", tool=tool, arguments=arguments, **fresh | fields)

    def read(self, action, **query):
        return self.get(f"/v1/actions/{action['id']}", **query)

    def act(self, action, verb, **body):
        return self.post(f"/v1/actions/{action['id']}/{verb}", **body)

    def vote(self, action, decision="approve", **fields):
        return self.act(
            action, "votes", decision=decision, **{"revision": action["revision"]} | fields
        )

    def claim(self, action, **fields):
        return self.act(action, "claim", **{"arguments": action["arguments"]} | fields)

    def report(self, claimed, outcome="succeeded", **fields):
        return self.act(claimed, "result", claim_id=claimed["claim_id"], outcome=outcome, **fields)
