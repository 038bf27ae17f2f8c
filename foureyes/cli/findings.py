"""`foureyes findings`."""

import os
from typing import Annotated

import typer

from foureyes.cli.terminal import (
    AsJson,
    Tenant,
    connected,
    say,
    say_either,
    say_list,
    warn_if_empty,
    write,
)

app = typer.Typer()

FindingId = Annotated[str, typer.Argument(metavar="ID", help="From `foureyes findings`.")]


@app.callback(invoke_without_command=True)
def findings(
    context: typer.Context,
    status: Annotated[str, typer.Option(help="open, closed or all.")] = "open",
    kind: Annotated[
        str | None, typer.Option(help="unexpected_result, splitting, probing or rubber_stamp.")
    ] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """List what deserves a second look."""
    if context.invoked_subcommand:
        if tenant != os.environ.get("FOUREYES_TENANT", "default"):
            raise typer.BadParameter(
                f"put it after `{context.invoked_subcommand}`.", None, None, "--tenant"
            )
        return
    from foureyes.service.findings.findings import FindingFilter, list_findings
    from foureyes.service.findings.scan import catch_up
    from foureyes.service.inputs import validate

    wanted, found = validate(FindingFilter, {"status": status, "kind": kind}), []
    with connected(tenant) as (service, caller):
        catch_up(service, caller.tenant, to_the_end=True)
        with service.read(caller) as reader:
            warn_if_empty(reader)
            while True:
                page = list_findings(reader, wanted)
                found += page["items"]
                if page["next_cursor"] is None:
                    break
                wanted.cursor = page["next_cursor"]
    rows = ([each["id"], each["kind"], each["status"], each["message"]] for each in found)
    say_list(found, rows, as_json, "No findings." if status == "all" else f"No {status} findings.")


@app.command()
def show(finding_id: FindingId, tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """Show a finding's evidence and actions."""
    from foureyes.service.findings.findings import get_finding
    from foureyes.service.terms import codec

    with connected(tenant) as (service, caller), service.read(caller) as reader:
        found = get_finding(reader, finding_id)
    lines, examples = [found["message"]], found["evidence"]["examples"]
    for each in examples:
        facts = [f"{path}={codec.dumps(value).decode()}" for path, value in each["values"].items()]
        facts += each["denied_for"]
        if each["hasty_ms"] is not None:
            facts.append(f"{each['hasty_ms']} ms to read")
        lines.append("  ".join([each["id"], each["tool"], each["status"], *facts]))
    lines += found["actions"][len(examples) :]
    if found["closed_by"]:
        lines.append(f"Closed by {found['closed_by']}: {found['comment'] or '(erased)'}")
    say_either(found, lines, as_json)


@app.command()
def close(
    finding_id: FindingId,
    comment: Annotated[str, typer.Option(help="What you found.")],
    tenant: Tenant = "default",
) -> None:
    """Close a finding. More of the same then makes a new one."""
    from foureyes.service.findings.findings import Closing, close_finding
    from foureyes.service.inputs import validate

    closing = validate(Closing, {"comment": comment})
    say(f"Closed {write(tenant, lambda t: close_finding(t, finding_id, closing))['id']}.")
