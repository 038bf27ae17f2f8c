"""The OpenAPI document, with the names that a generated client should have."""

import json
import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from foureyes.api.problems import Problem


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    problem = TypeAdapter(Problem).json_schema(ref_template="#/components/schemas/{model}")
    schemas = spec["components"]["schemas"]
    for name, schema in {**problem.pop("$defs"), "Problem": problem}.items():
        schemas.setdefault(name, schema)
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]
    text = re.sub(r'Page_(\w+?)(?:View)?_"', r'\1Page"', json.dumps(spec))
    renamed: dict[str, Any] = json.loads(re.sub(r'(?<=[/"])([A-Z]\w+)View"', r'\1"', text))
    return renamed
