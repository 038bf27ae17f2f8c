"""`foureyes policy`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foureyes.cli.terminal import (
    AsJson,
    Tenant,
    connected,
    progress,
    read_text,
    reading,
    say,
    say_either,
    say_json,
    say_list,
    tell,
)
from foureyes.errors import Conflict, Invalid
from foureyes.verifier.report import counted

if TYPE_CHECKING:
    from foureyes.service.policy.reading import Policy

app = typer.Typer(no_args_is_help=True, help="Write, check, try and apply the policy.")

PolicyPath = Annotated[Path, typer.Argument(metavar="FILE", help="A policy, in YAML.")]
BaseVersion = Annotated[
    int | None, typer.Option(min=1, help="Refuse unless this version is still the one in force.")
]
Out = Annotated[Path | None, typer.Option(help="A new file to write. Standard output if absent.")]


@app.command()
def init(
    recording: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="For --from-history: conversations not yet imported."
        ),
    ] = None,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="OpenAI, Anthropic or MCP tool definitions.")
    ] = None,
    from_history: Annotated[
        bool,
        typer.Option(
            "--from-history",
            help="Propose risks, ids, facts and grounded values from imported conversations.",
        ),
    ] = False,
    agent: Annotated[
        str | None, typer.Option(help="The agent's name.  [default: the imported one, or my-agent]")
    ] = None,
    error_prefix: Annotated[
        str, typer.Option(help="In FILE, a tool's result that starts with this is a failure.")
    ] = "Error",
    out: Out = None,
    tenant: Tenant = "default",
) -> None:
    """Write a commented first policy, in which every tool is high-risk."""
    from foureyes.service.audit.imports.recordings import pieces
    from foureyes.service.policy.proposals import transcripts
    from foureyes.service.policy.starter import DEFAULT_AGENT, starter_policy

    if not from_history and (recording or not tools):
        raise Invalid("invalid_input", "Give --tools FILE, --from-history, or both.")
    definitions = _definitions(tools) if tools else None
    with ExitStack() as stack:
        history = None
        if recording:
            cut = pieces(stack.enter_context(recording.open("rb")))
            history = transcripts.in_file(stack.enter_context(closing(cut)), error_prefix)
        elif from_history:
            agent, history = transcripts.imported(stack.enter_context(reading(tenant)), agent)
        starter = starter_policy(definitions, DEFAULT_AGENT if agent is None else agent, history)
    _write(starter["text"], out)
    _warn(starter["warnings"])
    step = "Accept or delete each `#?`" if from_history else "Lower those that you know"
    tell(f"{starter['tools']} tools, each `high`. {step}, and name your people.")


@app.command()
def check(file: PolicyPath, tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List every mistake in a policy, and what looks unintended. Needs no database."""
    if as_json:
        from foureyes.service.rollout.policy_changes import check_policy

        say_json(checked := check_policy(read_text(file)))
        raise typer.Exit(0 if checked["valid"] else 1)
    from foureyes.service.policy.reading import policy_warnings

    policy = _read(file)
    _warn(warnings := policy_warnings(policy))
    but = f", with {counted(len(warnings), 'warning')}" if warnings else ""
    say(f"{file} is a valid policy, of {len(policy.text.splitlines())} lines{but}.")


@app.command()
def test(
    file: PolicyPath,
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="Calls and expected decisions.")],
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Check that each case gets the decision that it expects. Needs no database."""
    from foureyes.cli.policy_reports import case_lines
    from foureyes.service.policy.cases import run_cases

    text = _read(file).text
    with _naming(cases):
        results = run_cases(text, read_text(cases))
    say_either(results, case_lines(results), as_json)
    raise typer.Exit(1 if results["failed"] else 0)


@app.command()
def simulate(
    file: PolicyPath,
    agent: Annotated[str | None, typer.Option(help="Try imported calls as this agent's.")] = None,
    examples: Annotated[int, typer.Option(help="How many for each kind of change.")] = 3,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Try a policy on all recorded actions and imported calls. Writes nothing."""
    from foureyes.cli.policy_reports import simulation_lines
    from foureyes.service.inputs import validate
    from foureyes.service.policy import simulation
    from foureyes.service.policy.versions import candidate_policy
    from foureyes.service.rollout.policy_changes import change_warnings
    from foureyes.worker import give_way

    wanted = {"text": read_text(file), "agent": agent, "examples": examples}
    candidate = validate(simulation.Candidate, wanted)
    give_way()
    with reading(tenant) as reader:
        with _naming(file):
            _warn(change_warnings(reader.policy, candidate_policy(reader, candidate.text)))
        with progress("Simulating") as report:
            found = simulation.simulate(reader, candidate, report)
    say_either(found, simulation_lines(found), as_json)


@app.command()
def apply(
    file: PolicyPath,
    base_version: BaseVersion = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Put a policy in force, on every server at once."""
    _apply(_read(file), base_version, tenant, as_json)


@app.command()
def rollback(
    version: Annotated[
        int, typer.Argument(metavar="VERSION", min=1, help="From `foureyes policy versions`.")
    ],
    base_version: BaseVersion = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Apply an earlier version again, as a new one."""
    from foureyes.service.policy.reading import stored_policy
    from foureyes.service.policy.versions import policy_version

    with reading(tenant) as reader:
        text = policy_version(reader, version)["text"]
    _apply(stored_policy(text), base_version, tenant, as_json)


@app.command()
def show(
    version: Annotated[int | None, typer.Option(min=1, help="An earlier version.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Print the policy in force, or an earlier one to apply again."""
    from foureyes.service.policy.versions import policy_version

    with reading(tenant) as reader:
        found = policy_version(reader, version)
    if as_json:
        say_json(found)
        return
    tell(f"Version {found['version']}, applied by {found['applied_by']}.")
    _write(found["text"], None)


@app.command()
def versions(
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 20,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """List the versions of the policy, newest first, and who applied each."""
    from foureyes.service.rollout.policy_changes import list_versions
    from foureyes.service.terms import Paging

    with reading(tenant) as reader:
        found = list_versions(reader, Paging(limit=limit))["items"]
    rows = (
        [
            *(str(each["version"]), f"{each['applied_at']:%Y-%m-%d %H:%M:%S} UTC"),
            f"by two admins, in {each['approved_in']}"
            if each["approved_in"]
            else f"by {each['applied_by']}",
        ]
        for each in found
    )
    say_list(found, rows, as_json, "No policy is in force yet. Run `foureyes policy apply FILE`.")


@app.command()
def evidence(
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    since: Annotated[str | None, typer.Option(help="A date or time. 30 days if absent.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Say, for each agent and tool, whether it has earned the next tier."""
    from foureyes.cli.policy_reports import evidence_lines
    from foureyes.service.audit.stats import Window
    from foureyes.service.inputs import validate
    from foureyes.service.rollout.promotion import promotion_evidence

    wanted = validate(Window, {"agent": agent, "tool": tool, "since": since})
    with reading(tenant) as reader:
        found = promotion_evidence(reader, wanted)
    if as_json:
        say_json(found)
    elif found:
        say("\n".join(evidence_lines(found)))
    else:
        names = " with those names" if agent or tool else ""
        tell(f"Nothing was proposed{names} in that time. Imported calls are no evidence.")


@app.command()
def draft(
    agent: Annotated[str, typer.Option(help="The agent's name.")],
    tier: Annotated[str, typer.Option(help="read_only, supervised, low_risk or medium_risk.")],
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    percent: Annotated[int, typer.Option(help="A canary: this share of the tool's calls.")] = 100,
    model: Annotated[
        str | None, typer.Option(help="For `tested_with`. From the evidence if absent.")
    ] = None,
    prompt_version: Annotated[str | None, typer.Option(help="The same, for the prompt.")] = None,
    out: Out = None,
    tenant: Tenant = "default",
) -> None:
    """Write the policy in force with one tier changed, and its comments kept. Applies nothing."""
    from foureyes.service.inputs import validate
    from foureyes.service.rollout.promotion import Promotion, draft_promotion

    step = {"agent": agent, "tool": tool, "tier": tier, "percent": percent}
    wanted = validate(Promotion, step | {"model": model, "prompt_version": prompt_version})
    with reading(tenant) as reader:
        drafted = draft_promotion(reader, wanted)
    _write(drafted["text"], out)
    tell(drafted["diff"].rstrip() or "That is what the policy says already.")
    if lower := drafted["others_fall_to"]:
        tell(f"warning: the calls outside the canary fall to the agent's own tier, {lower}.")
    if drafted["diff"]:
        tell(f"Apply it with --base-version {drafted['base_version']}, to undo no newer change.")


def _definitions(file: Path) -> Any:
    from foureyes.service.terms import codec

    try:
        return codec.loads_untrusted(read_text(file).encode()) or []
    except codec.BadJSON as error:
        remedy = "It must be one JSON value, with no comment, ``` or comma before a bracket."
        raise Invalid("bad_file", f"{file}: {error} {remedy}") from None


def _apply(policy: "Policy", base_version: int | None, tenant: str, as_json: bool) -> None:
    from foureyes.service.policy.versions import put_in_force, require_in_force
    from foureyes.service.rollout.policy_changes import change_warnings
    from foureyes.service.service import Transaction

    def change(transaction: Transaction) -> tuple["Policy", int, int]:
        if base_version:
            require_in_force(transaction, base_version)
        old, version = transaction.policy, transaction.in_force.policy_version
        return old, version, put_in_force(transaction, policy)

    with connected(tenant) as (service, caller):
        old, before, after = service.write(caller, change)
        _warn(change_warnings(old, policy))
        if not before:
            # With a misspelt tenant or the wrong home, the policy that was meant stays in force.
            tell(f"This is the first policy of the tenant {tenant}, on {service.database.name}.")
    if as_json:
        say_json({"version": after, "changed": after != before})
    elif after != before:
        say(f"Version {after} is in force.")
    else:
        say(f"No change from version {after}.")


def _write(policy_text: str, out: Path | None) -> None:
    if out is None:
        # Unchanged, so that it can be applied. YAML admits no terminal control character.
        sys.stdout.buffer.write(policy_text.encode())
        return
    try:
        with out.open("xb") as file:
            file.write(policy_text.encode())
    except FileExistsError:
        raise Conflict("file_exists", f"{out} exists. Remove it, or name another.") from None


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    from foureyes.service.policy.reading import BadDocument

    try:
        yield
    except BadDocument as refused:
        raise Invalid(refused.code, f"{file}: {refused.detail}") from None


def _read(file: Path) -> "Policy":
    from foureyes.service.policy.reading import read_policy

    with _naming(file):
        return read_policy(read_text(file))


def _warn(warnings: Iterable[object]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")
