"""Asks every route, page, export and stream for all that it will tell one person.

The routes come from the server's OpenAPI document and the pages from the dashboard's own list, so
a new one is walked with no change here. Reads come first, because the writes may succeed.
"""

import html
import inspect
import re
from contextlib import closing
from io import BytesIO
from typing import NamedTuple
from urllib.parse import quote, quote_plus
from zipfile import ZipFile

from foureyes.dashboard.app import ROUTES
from tests.dashboard.people import Session, hidden_fields

_PATH_PARAMETER = re.compile(r"{[^}]*}")
_READ_FROM_QUERY = re.compile(r'(?:query\.get|\.getlist)\("(\w+)"')
_FORM = {"comment": "x", "reason": "x", "revision": 1, "outcome": "failed", "decision": "reject"}
_FORM |= {"first": "2000-01-01", "last": "2999-01-01"}
_ENDS_THE_SESSION = "/logout"


class Told(NamedTuple):
    route: str
    """Such as `GET /v1/actions/{id}`."""
    url: str
    status: int
    text: str
    """The body and the headers, without any echo of an id that the request itself sent."""


def walk(site, name, ids, *, skip=()):
    """Every answer that `user:NAME` gets. `ids` is by filter, such as `{"business_id": "A1"}`.

    It needs an `action_id`, which fills each path. `skip` names routes as `Told.route` does.
    """
    api, person = site.client(f"user:{name}").http, Session(site, name)
    with closing(person.http):
        spec = api.get("/openapi.json").json()
        requests = [
            *((api, *each) for each in _api_requests(spec, ids)),
            *((person.http, *each) for each in _page_requests(person, ids)),
        ]
        requests.sort(key=lambda each: (each[1] != "GET", each[2] == _ENDS_THE_SESSION))
        return [
            _ask(http, method, path, options, ids)
            for http, method, path, options in requests
            if f"{method} {path}" not in skip
        ]


def telling(answers, *secrets):
    """The routes whose answers hold any of these."""
    return sorted({told.route for told in answers if any(each in told.text for each in secrets)})


def _api_requests(spec, ids):
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
            needed = {p["name"]: _sample(spec, p["schema"], ids) for p in query if p["required"]}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body:
                for each in _bodies(spec, _resolved(spec, body["schema"]), ids):
                    yield method.upper(), path, {"params": needed, "json": each}
                continue
            yield method.upper(), path, {"params": needed}
            for each in query:
                name, choices = each["name"], _resolved(spec, each["schema"]).get("enum", ())
                for value in [ids[name]] if name in ids else choices:
                    yield method.upper(), path, {"params": needed | {name: value}}


def _bodies(spec, schema, ids):
    """The least that is valid, once for each choice that the body offers."""
    least = _sample(spec, schema, ids)
    choices = [
        least | {name: choice}
        for name, field in schema.get("properties", {}).items()
        if "anyOf" not in field
        for choice in _resolved(spec, field).get("enum", ())
    ]
    return choices or [least]


def _sample(spec, schema, ids):
    schema = _resolved(spec, schema)
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        return {
            name: ids.get(name) or _sample(spec, fields[name], ids)
            for name in schema.get("required", ())
        }
    if schema.get("type") == "array":
        return [_sample(spec, schema["items"], ids)]
    return {"integer": 1, "number": 1, "boolean": True}.get(schema.get("type"), "x")


def _resolved(spec, schema):
    if "$ref" in schema:
        return _resolved(spec, spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    return _resolved(spec, schema["anyOf"][0]) if "anyOf" in schema else schema


def _page_requests(person, ids):
    action_id = ids["action_id"]
    stamps = hidden_fields(person.get(f"/actions/{action_id}"))
    for route in ROUTES:
        if route.method == "POST":
            form = _FORM | stamps | {"csrf": person.csrf, "action": action_id}
            for kind in ("csv", "bundle") if "export" in route.path else (None,):
                yield "POST", route.path, {"data": form, "params": {"format": kind} if kind else {}}
            continue
        names = set(_READ_FROM_QUERY.findall(inspect.getsource(inspect.getmodule(route.view))))
        yield "GET", route.path, {}
        for name, value in ids.items():
            yield "GET", route.path, {"params": {name: value}}
        for name in sorted(names):
            for value in ids.values() if name == "id" else [action_id]:
                yield "GET", route.path, {"params": {"decision": "reject", name: value}}


def _ask(http, method, path, options, ids):
    url = _PATH_PARAMETER.sub(ids["action_id"], path)
    if path == "/v1/stream":
        options = {"params": {"start": "beginning"} | options["params"]}
    with http.stream(method, url, **options) as answer:
        if answer.headers.get("content-type", "").startswith("text/event-stream"):
            body = _first_batch(answer.iter_lines())
        elif answer.headers.get("content-type") == "application/zip":
            with ZipFile(BytesIO(answer.read())) as files:
                body = "\n".join(files.read(name).decode() for name in files.namelist())
        else:
            body = answer.read().decode()
    text = f"{html.unescape(body)}\n{dict(answer.headers)}"
    for value in ids.values():
        if value in f"{url} {options}":
            for spelling in (value, quote(value), quote_plus(value)):
                text = text.replace(spelling, "")
    return Told(f"{method} {path}", str(answer.url), answer.status_code, text)


def _first_batch(lines):
    """Up to the first frame that is no event of the log, which says that it has caught up."""
    read, frame = [], []
    for line in lines:
        read.append(line)
        if line:
            frame.append(line)
        elif any(each.startswith("data: {") for each in frame):
            frame = []
        else:
            break
    return "\n".join(read)
