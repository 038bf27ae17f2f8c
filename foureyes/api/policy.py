"""Routes that read, try and change the policy, and import the history to try it on."""

from typing import Annotated, Any

from fastapi import Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from foureyes.api.routing import Json, Paged, TheCaller, TheService, unless_abandoned, v1_router
from foureyes.service.audit.imports.importing import Imported, import_values
from foureyes.service.child import run_in_child
from foureyes.service.inputs import Input
from foureyes.service.policy.cases import CaseResults, run_cases_job
from foureyes.service.policy.simulation import Candidate, simulate_apart
from foureyes.service.policy.simulation_report import Simulation
from foureyes.service.policy.starter import DEFAULT_AGENT, Starter, starter_policy
from foureyes.service.policy.versions import PolicyView, policy_version
from foureyes.service.rollout import policy_changes
from foureyes.service.rollout.policy_changes import Checked, PolicyChange, Version, VersionView
from foureyes.service.service import Reader
from foureyes.service.terms import Id
from foureyes.service.views import ActionView, Page

router = v1_router("policy")


class Between(BaseModel):
    model_config = ConfigDict(extra="forbid")

    old: Version | None = Field(None, description="The one before `new` if absent.")
    new: Version | None = Field(None, description="The one in force if absent.")


class Diff(TypedDict):
    diff: str


class PolicyText(Input):
    text: str


class PolicyAndCases(PolicyText):
    cases: str = Field(description="The cases, in YAML.")


class ToolDefinitions(Input):
    tools: Any = Field(description="OpenAI function definitions, or an MCP tool list.")
    agent: Id = DEFAULT_AGENT


class Conversations(Input):
    conversations: list[Any] = Field(description="Each is `{id, messages}`, in OpenAI chat form.")
    agent: Id | None = Field(None, description="Needed if the policy has several.")
    error_prefix: Id = Field("Error", description="A result that starts so is a failure.")


def _for_governors(reader: Reader) -> None:
    reader.scope.require("admin", "audit")


@router.get("/policy", response_model=PolicyView)
async def get_policy(service: TheService, caller: TheCaller) -> Json:
    return Json(await service.query(caller, policy_version))


@router.get("/policy/versions", response_model=Page[VersionView])
async def list_policy_versions(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    return Json(await service.query(caller, lambda r: policy_changes.list_versions(r, paging)))


@router.get("/policy/versions/{version}", response_model=PolicyView)
async def get_policy_version(
    service: TheService, caller: TheCaller, version: Annotated[int, Path(ge=1, le=2**31)]
) -> Json:
    return Json(await service.query(caller, lambda reader: policy_version(reader, version)))


@router.get("/policy/diff", response_model=Diff)
async def diff_policies(
    service: TheService, caller: TheCaller, of: Annotated[Between, Query()]
) -> Json:
    diff = await service.query(caller, lambda r: policy_changes.diff_versions(r, of.old, of.new))
    return Json({"diff": diff})


@router.post("/policy/starter", response_model=Starter)
async def write_starter_policy(
    service: TheService, caller: TheCaller, body: ToolDefinitions
) -> Json:
    """A commented first policy, in which every tool is `high`. Nothing is applied."""
    await service.query(caller, _for_governors)
    return await service.query(caller, lambda _: Json(starter_policy(body.tools, body.agent)))


@router.post("/policy/check", response_model=Checked)
async def check_policy(service: TheService, caller: TheCaller, body: PolicyText) -> Json:
    """Every mistake and warning, with its line. An invalid policy is still a 200."""
    await service.query(caller, _for_governors)
    return await service.query(caller, lambda r: Json(policy_changes.check_policy(body.text, r)))


@router.post("/policy/test", response_model=CaseResults)
async def test_policy(service: TheService, caller: TheCaller, body: PolicyAndCases) -> Json:
    await service.query(caller, _for_governors)
    return Json(await run_in_child(service, caller, run_cases_job, body.text, body.cases))


@router.post("/policy/simulate", response_model=Simulation)
async def simulate_policy(
    service: TheService, caller: TheCaller, body: Candidate, request: Request
) -> Response:
    """Try a policy on all recorded actions and imported calls. Nothing is written."""
    return await unless_abandoned(request, simulate_apart(service, caller, body))


@router.post("/policy/changes", status_code=201, response_model=ActionView)
async def propose_policy(service: TheService, caller: TheCaller, body: PolicyChange) -> Json:
    """Propose a new policy, or an earlier one. It applies when a second admin approves."""
    return Json(await policy_changes.propose_policy(service, caller, body), 201)


@router.post("/imports", response_model=Imported)
async def import_conversations(service: TheService, caller: TheCaller, body: Conversations) -> Json:
    """Record conversations as notes. In `errors`, `line` is a conversation's place, from 1."""
    await service.query(caller, lambda reader: reader.scope.require("admin"))
    given = body.conversations, body.agent, body.error_prefix
    return Json(await run_in_child(service, caller, import_values, *given, writes=True))
