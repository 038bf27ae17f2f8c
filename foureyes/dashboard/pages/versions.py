"""Two versions of an agent, each a model with a prompt, side by side."""

from starlette.responses import Response

from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit
from foureyes.service.audit.stats import StatsFilter, VersionStats, stats
from foureyes.service.inputs import validate
from foureyes.service.rollout.promotion import Evidence, promotion_evidence
from foureyes.service.terms import codec

pages = Pages()


@pages.get("/rollout/versions")
def compare(visit: Visit) -> Response:
    """With no choice made, it shows the two most used versions of an agent that has several."""
    wanted = validate(StatsFilter, visit.given("agent"))
    with visit.read() as reader:
        used = sorted(stats(reader, wanted)["versions"], key=lambda each: -each["proposed"])
        may_weigh = not reader.scope.grants.isdisjoint(("admin", "audit"))
        evidence = promotion_evidence(reader, wanted) if may_weigh else []
    agents = [each["agent"] for each in used]
    agent = max(agents, key=agents.count, default=None)
    versions = {_key(each): each for each in used}
    usual = [key for key, each in versions.items() if each["agent"] == agent][:2]
    asked = [visit.query.get(side, "") for side in ("a", "b")]
    sides = asked if all(key in versions for key in asked) else usual
    by_tool: dict[str, dict[str, Evidence]] = {}
    for each in evidence:
        if _key(each) in sides and each["risk"] != "read":
            by_tool.setdefault(each["tool"], {})[_key(each)] = each
    return visit.page("versions", versions=versions, sides=sides, by_tool=by_tool)


def _key(of: VersionStats | Evidence) -> str:
    return codec.dumps([of["agent"], of["model"], of["prompt_version"]]).decode()
