"""Each route, page and command that reads or is quick, as something to time.

The routes that runtimes call are in `compare`, and the long commands in `growth`.
"""

from collections.abc import Callable
from functools import partial

from benchmarks.driving import expect
from tests.dashboard.people import Session
from tests.support.site import Site

Work = Callable[[], object]

PAGES = ["/", "/overview", "/rollout", "/policy", "/audit"]
COMMANDS = [
    "--help",
    "token list",
    "token create agent:bot",
    "hold list",
    "policy show",
    "policy versions",
    "policy evidence",
    "audit --risk high",
    "checkpoint",
    "key",
    "login user:mei",
    "webhook list",
    "relay status",
    "legal-hold list",
    "trace {request_id}",
    "erase --dry-run --request-id {request_id}",
    "erase --request-id {request_id} --reason benchmark",
    "policy apply {changed_policy}",
]
CONTROLS = {
    "/v1/holds": {"cap": "supervised", "reason": "benchmark", "agent": "bot"},
    "/v1/legal-holds": {"id": "case-1", "reason": "benchmark"},
}


def surfaces(site: Site, busy_id: str) -> dict[str, Work]:
    mei, session = site.client("user:mei"), Session(site, "mei")
    [action] = mei.get("/v1/approvals", limit=1)["items"]
    size, policy = mei.post("/v1/checkpoints")["size"], mei.get("/v1/policy")["text"]
    queries = {
        "/v1/traces": {"business_id": busy_id},
        "/v1/proofs/inclusion": {"seq": size // 2},
        "/v1/proofs/consistency": {"old_size": size // 2},
        "/v1/policy/diff": {"old": 1},
    }
    bodies = {
        "/v1/policy/check": {"text": policy},
        "/v1/promotions/drafts": {"agent": "bot", "tier": "low_risk"},
        "/v1/checkpoints": {},
        "/v1/erasures/dry-run": {"business_id": action["business_id"]},
        "/v1/exports": {"request_id": action["request_id"]},
    }
    listed = [
        path for path, methods in mei.get("/openapi.json")["paths"].items() if "get" in methods
    ]
    paths = [path for path in listed if "{" not in path and path != "/v1/stream"]

    def ask(send: Callable[..., object], path: str, **options: object) -> None:
        answer = send(path, **options)
        expect(answer.is_success, (path, answer.text[:300]))

    def place_and_lift(path: str, body: dict[str, str]) -> None:
        ask(mei.http.delete, f"{path}/{mei.post(path, **body)['id']}")

    changed_policy = site.home / "changed.yaml"
    changed_policy.write_text(f"{policy}\n# A new version.\n")
    work: dict[str, Work] = {}
    for path in [*paths, "/v1/actions/{id}"]:
        filled = path.format(id=action["id"])
        work[f"GET {path}"] = partial(ask, mei.http.get, filled, params=queries.get(path))
    for path, body in bodies.items():
        work[f"POST {path}"] = partial(ask, mei.http.post, path, json=body)
    for path, body in CONTROLS.items():
        work[f"POST and DELETE {path}"] = partial(place_and_lift, path, body)
    for path in [*PAGES, "/actions/{id}", f"/trace?id={busy_id}"]:
        work[f"page {path}"] = partial(ask, session.get, path.format(id=action["id"]))
    for line in COMMANDS:
        filled = line.format(**action, changed_policy=changed_policy)
        work[f"foureyes {line}"] = partial(site.cli, *filled.split())
    return work
