"""`foureyes erase` and `foureyes legal-hold`."""

from typing import Annotated

import typer

from authz.errors import Invalid
from foureyes.cli.audit import BusinessId, RequestId, User
from foureyes.cli.terminal import AsJson, Tenant, connected, reading, say, say_json, say_list, tell
from foureyes.verifier.report import counted

app = typer.Typer()
legal_hold = typer.Typer(no_args_is_help=True, help="Keep an id's payloads from being erased.")
app.add_typer(legal_hold, name="legal-hold")

HeldId = Annotated[
    str, typer.Argument(metavar="ID", help="A business, request or action id, or an end user.")
]


@app.command()
def erase(
    business_id: BusinessId = None,
    request_id: RequestId = None,
    user: User = None,
    reason: Annotated[
        str | None, typer.Option(help="Why. It stays in traces, so name a ticket, not the person.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Erase the payloads about an id, for good. That is arguments, results, comments and notes."""
    from foureyes.service.inputs import validate
    from foureyes.service.privacy import erasure

    target = {"business_id": business_id, "request_id": request_id, "user": user}
    if sum(each is not None for each in target.values()) != 1:
        raise Invalid("invalid_input", "Give one of --business-id, --request-id and --user.")
    if not (dry_run or reason):
        raise Invalid("invalid_input", "Give a --reason, or try it with --dry-run.")
    with connected(tenant) as (service, caller):
        if dry_run:
            with service.read(caller, snapshot=True) as reader:
                plan = erasure.dry_run(reader, validate(erasure.Target, target))
        else:
            wanted = validate(erasure.ErasureInput, target | {"reason": reason})
            plan = erasure.erase_now(service, caller, wanted)
            if plan["payloads"] and not service.database.is_sqlite:
                tell("PostgreSQL keeps old row versions until you run `VACUUM FULL payloads`.")
    if as_json:
        say_json(plan)
    else:
        erased, cancelled = ("Would erase", "cancel") if dry_run else ("Erased", "cancelled")
        say(
            f"{erased} {counted(plan['payloads'], 'payload')} of "
            f"{counted(plan['actions'], 'action')} and {counted(plan['notes'], 'note')} in "
            f"{counted(plan['requests'], 'request')}, and {cancelled} "
            f"{counted(plan['to_cancel'], 'action')}."
        )
        if others := plan["other_actions"]:
            say(f"Those requests keep {counted(others, 'action')} on other ids: see --request-id.")
        if plan["also_a_user"]:
            say("That id is an end user too. To cover all their requests, use --user.")
        for blocker in plan["blockers"]:
            say(f"Blocked: {blocker}")
    if plan["blockers"]:
        raise typer.Exit(1)


@legal_hold.command()
def place(
    held_id: HeldId,
    reason: Annotated[str, typer.Option(help="Why, for whoever comes to lift it.")],
    ahead: Annotated[
        bool, typer.Option("--ahead", help="Exit 0 even if nothing has that id yet.")
    ] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Block erasure and retention for an id, for what it has now and what it gets later."""
    from foureyes.service.inputs import validate
    from foureyes.service.privacy.legal_holds import LegalHoldInput, place_legal_hold

    wanted = validate(LegalHoldInput, {"id": held_id, "reason": reason})
    with connected(tenant) as (service, caller):
        hold = service.write(caller, lambda t: place_legal_hold(t, wanted))
    if as_json:
        say_json(hold)
    else:
        covered = counted(hold["events"], "event")
        say(f"{held_id} is under a legal hold, which covers {covered} so far.")
    if not hold["events"]:
        tell(
            f"{'warning' if ahead else 'error'}: no action or note has that id yet, so nothing is "
            "protected. If it is misspelt, place another and lift this one."
        )
        raise typer.Exit(0 if ahead else 1)


@legal_hold.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List the legal holds that are on."""
    from foureyes.service.privacy.legal_holds import list_legal_holds

    with reading(tenant) as reader:
        holds = list_legal_holds(reader)
    rows = (
        [each["id"], f"{each['placed_at']:%Y-%m-%d} by {each['placed_by']}: {each['reason']}"]
        for each in holds
    )
    say_list(holds, rows, as_json, "No legal hold is on.")


@legal_hold.command()
def lift(held_id: HeldId, tenant: Tenant = "default") -> None:
    """Lift a legal hold."""
    from foureyes.service.privacy.legal_holds import lift_legal_hold

    with connected(tenant) as (service, caller):
        service.write(caller, lambda transaction: lift_legal_hold(transaction, held_id))
    say(f"Lifted the legal hold on {held_id}.")
