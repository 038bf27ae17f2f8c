import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_route_that_the_docs_name_is_served(sqlite_tenant):
    paths = sqlite_tenant.client("user:ada").get("/openapi.json")["paths"]
    served = [
        re.sub(r"\{.*?\}", "[^/]+", f"{method.upper()} {path}")
        for path, methods in paths.items()
        for method in methods
    ]
    named = {
        route
        for page in ROOT.glob("docs/*.md")
        for route in re.findall(r"`((?:GET|POST|PUT|DELETE) /v1/[^`?\s]+)", page.read_text("utf-8"))
    }

    assert len(named) > 30
    assert [route for route in named if not re.fullmatch("|".join(served), route)] == []
