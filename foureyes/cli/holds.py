"""`foureyes hold`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, reading, say, say_either, say_list, tell, write

app = typer.Typer(no_args_is_help=True, help="The kill switch: place, list and lift holds.")


@app.command()
def place(
    reason: Annotated[str, typer.Option(help="Why, for whoever comes to lift it.")],
    cap: Annotated[
        str, typer.Option(help="stopped, read_only, supervised or low_risk.")
    ] = "stopped",
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    ahead: Annotated[
        bool, typer.Option("--ahead", help="Accept a hold that lowers nothing yet.")
    ] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Stop calls, or cap their tier, on every server at once. Prints the hold's id."""
    from foureyes.service.inputs import HoldInput, validate
    from foureyes.service.rollout.holds import place_hold

    target = {"agent": agent, "tool": tool, "ahead": ahead}
    wanted = validate(HoldInput, {"cap": cap, "reason": reason, **target})
    hold = write(tenant, lambda t: place_hold(t, wanted))
    say_either(hold, [hold["id"]], as_json)
    if hold["warning"]:
        tell(f"{'warning' if ahead else 'error'}: {hold['id']} is on. {hold['warning']}")
        raise typer.Exit(0 if ahead else 1)


@app.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List the holds that are on."""
    from foureyes.service.rollout.holds import list_holds

    with reading(tenant) as reader:
        holds = list_holds(reader)
    rows = (
        [
            *(each["id"], each["cap"]),
            f"{each['agent'] or 'every agent'}, {each['tool'] or 'every tool'}",
            f"by {each['placed_by']}: {each['reason']}",
        ]
        for each in holds
    )
    say_list(holds, rows, as_json, "No hold is on.")
    for each in holds:
        if each["warning"]:
            tell(f"warning: {each['id']}: {each['warning']}")


@app.command()
def lift(
    hold_id: Annotated[str, typer.Argument(metavar="ID", help="From `foureyes hold list`.")],
    tenant: Tenant = "default",
) -> None:
    """Lift a hold. Approved actions that it blocked can then be claimed."""
    from foureyes.service.rollout.holds import lift_hold

    say(f"Lifted {write(tenant, lambda t: lift_hold(t, hold_id))['id']}.")
