"""The OpenAPI document, with the names and types that a generated client should have."""

import json
import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from foureyes.api import runtimes
from foureyes.web.problems import Problem

_REFERENCE = "#/components/schemas/"
_NULL = {"type": "null"}


def document(app: FastAPI) -> dict[str, Any]:
    routes = [*runtimes.DOCUMENTED, *app.routes]
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=routes)
    problem = TypeAdapter(Problem).json_schema(ref_template=_REFERENCE + "{model}")
    components = spec["components"]
    components["schemas"] = {**problem.pop("$defs"), "Problem": problem, **components["schemas"]}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]

    names = _short_names(list(components["schemas"]))
    components["schemas"] = {
        names[name]: schema | {"title": names[name]}
        for name, schema in components["schemas"].items()
    }

    def tidy(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            node["$ref"] = _REFERENCE + names[node["$ref"].removeprefix(_REFERENCE)]
        # Generators take a plain integer for 32 bits, which a seq or a count of tokens outgrows.
        if node.get("type") == "integer":
            node["format"] = "int64"
        # A parameter is left out, never null.
        if node.get("in") in ("query", "header") and _NULL in node["schema"].get("anyOf", ()):
            kinds = [each for each in node["schema"].pop("anyOf") if each != _NULL]
            node["schema"] |= kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        return node

    tidied: dict[str, Any] = json.loads(json.dumps(spec), object_hook=tidy)
    return tidied


def _short_names(names: list[str]) -> dict[str, str]:
    """`ActionView` becomes `Action` and `Page_ActionView_` `ActionPage`, unless that is taken."""
    short = {name: re.sub(r"^Page_(\w+?)(?:View)?_$", r"\1Page", name) for name in names}
    return {
        name: each if (bare := each.removesuffix("View")) in names else bare
        for name, each in short.items()
    }
