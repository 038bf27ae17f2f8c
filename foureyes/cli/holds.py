"""`foureyes hold`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, say, say_json, tell

app = typer.Typer(no_args_is_help=True, help="The kill switch: place, list and lift holds.")


@app.command()
def place(
    reason: Annotated[str, typer.Option(help="Why, for whoever comes to lift it.")],
    cap: Annotated[
        str, typer.Option(help="stopped, read_only, supervised or low_risk.")
    ] = "stopped",
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool.")] = None,
    tenant: Tenant = "default",
) -> None:
    """Stop calls, or cap their tier, on every server at once. Prints the hold's id."""
    from foureyes.service.holds import place_hold
    from foureyes.service.inputs import HoldInput, validate

    wanted = validate(HoldInput, {"cap": cap, "reason": reason, "agent": agent, "tool": tool})
    with connected(tenant) as (service, caller):
        hold = service.write(caller, lambda t: place_hold(t, wanted))
        say(hold["id"])


@app.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List the holds that are on."""
    from foureyes.service.holds import list_holds

    with connected(tenant) as (service, caller), service.read(caller) as reader:
        holds = list_holds(reader)
    if as_json:
        say_json(holds)
        return
    if not holds:
        tell("No hold is on.")
    for hold in holds:
        covers = f"{hold['agent'] or 'every agent'}, {hold['tool'] or 'every tool'}"
        say(f"{hold['id']}  {hold['cap']}  {covers}  by {hold['placed_by']}: {hold['reason']}")


@app.command()
def lift(
    hold_id: Annotated[str, typer.Argument(help="From `foureyes hold list`.")],
    tenant: Tenant = "default",
) -> None:
    """Lift a hold. Approved actions that it blocked can then be claimed."""
    from foureyes.service.holds import lift_hold

    with connected(tenant) as (service, caller):
        say(f"Lifted {service.write(caller, lambda t: lift_hold(t, hold_id))['id']}.")
