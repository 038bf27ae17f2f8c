"""`foureyes erase` and `foureyes legal-hold`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.cli.terminal import (
    AsJson,
    Tenant,
    connected,
    reading,
    say,
    say_either,
    say_list,
    table,
    tell,
    write,
)
from foureyes.errors import Conflict, Invalid
from foureyes.verifier.report import counted

if TYPE_CHECKING:
    from foureyes.service.privacy.dry_run import Left, Plan, RequestPart

app = typer.Typer()
legal_hold = typer.Typer(no_args_is_help=True, help="Keep an id's payloads from being erased.")
app.add_typer(legal_hold, name="legal-hold")

HeldId = Annotated[
    str,
    typer.Argument(metavar="ID", help="A business, request, conversation, action or user id."),
]


_LEFT = {
    "spellings": "under another spelling",
    "related": "by others on this end user's business ids",
    "unnamed": "that name no customer, in requests that also serve others",
    "other_ids": "on other ids in the same requests",
    "other_users": "for other end users",
}


@app.command()
def erase(
    business_id: Annotated[str | None, typer.Option(help="A business id or a related id.")] = None,
    request_id: Annotated[str | None, typer.Option(help="One user request or agent run.")] = None,
    user: Annotated[str | None, typer.Option(help="The end user that the agent acted for.")] = None,
    conversation_id: Annotated[
        str | None, typer.Option(help="One chat, with all its requests.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option(help="Why. It stays in traces, so name a ticket, not the person.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    include: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help=f"Also erase what a dry run leaves: {', '.join(_LEFT)}."),
    ] = None,
    digest: Annotated[
        str | None, typer.Option(help="A dry run's. Erase only if just that would go.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="At a terminal, do not ask first.")] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Erase the payloads about an id, for good. That is arguments, results, comments and notes."""
    from foureyes.service.inputs import validate
    from foureyes.service.privacy import dry_run as planning
    from foureyes.service.privacy.erasure import ErasureInput, erase_now

    named = {"business_id": business_id, "request_id": request_id, "user": user}
    named["conversation_id"] = conversation_id
    if sum(each is not None for each in named.values()) != 1:
        raise Invalid(
            "invalid_input",
            "Give one of --business-id, --request-id, --conversation-id and --user.",
        )
    if not (dry_run or reason):
        raise Invalid("invalid_input", "Give a --reason, or try it with --dry-run.")
    target = validate(planning.Target, {**named, "include": list(dict.fromkeys(include or ()))})
    asks = not (dry_run or digest or yes or as_json) and sys.stdin.isatty() and sys.stdout.isatty()
    with connected(tenant) as (service, caller):
        if dry_run or asks:
            with service.read(caller, snapshot=True) as reader:
                plan = planning.dry_run(reader, target)
            _show(plan, as_json, done=False)
            if dry_run or plan["blockers"]:
                raise typer.Exit(1 if plan["blockers"] else 0)
            if not typer.confirm("Erase this, for good?"):
                raise typer.Exit(1)
            digest = plan["digest"]
        wanted = validate(ErasureInput, target.arguments() | {"reason": reason, "digest": digest})
        try:
            _show(erase_now(service, caller, wanted), as_json, done=True)
        except Conflict as conflict:
            if "dry_run" in conflict.extra:
                _show(conflict.extra["dry_run"], as_json, done=False)
            raise


def _show(plan: "Plan", as_json: bool, *, done: bool) -> None:
    say_either(plan, _lines(plan, done), as_json)
    if plan["payloads"] and plan["needs_vacuum"]:
        tell("PostgreSQL keeps old row versions until you run `VACUUM FULL payloads`.")


def _lines(plan: "Plan", done: bool) -> Iterator[str]:
    erased, cancelled = ("Erased", "cancelled") if done else ("Would erase", "cancel")
    yield (
        f"{erased} {counted(plan['payloads'], 'payload')} of {_amount(plan)} in "
        f"{counted(plan['requests'], 'request')}, and {cancelled} "
        f"{counted(plan['to_cancel'], 'action')}."
    )
    yield from _requests(plan["takes"])
    for left in plan["leaves"]:
        offer = f" To erase them too, add --include {left['kind']}." * left["offered"]
        yield f"{'Left' if done else 'Would leave'} {_amount(left)} {_LEFT[left['kind']]}.{offer}"
        yield from _requests(left["parts"])
        if unlisted := left["requests"] - len(left["parts"]):
            yield f"  and {counted(unlisted, 'other request')}"
    if plan["spellings"]:
        yield f"Other spellings: {', '.join(map(repr, plan['spellings']))}."
    if plan["also_a_user"]:
        yield "That id is an end user too. To cover all their requests, use --user."
    for blocker in plan["blockers"]:
        yield f"Blocked: {blocker}"
    if not (done or plan["blockers"]):
        yield "`foureyes trace ID` shows any of these."
        yield f"To erase just this, give --reason and --digest {plan['digest']}."


def _requests(parts: "list[RequestPart]") -> Iterator[str]:
    rows = (
        [part["request_id"] or "-", _amount(part), " ".join(part["business_ids"])] for part in parts
    )
    return (f"  {line}" for line in table(rows))


def _amount(of: "Plan | Left | RequestPart") -> str:
    return f"{counted(of['actions'], 'action')} and {counted(of['notes'], 'note')}"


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
    hold = write(tenant, lambda t: place_legal_hold(t, wanted))
    covered = counted(hold["events"], "event")
    say_either(hold, [f"{held_id} is under a legal hold, which covers {covered} so far."], as_json)
    if hold["warning"]:
        tell(f"{'warning' if ahead else 'error'}: {hold['warning']}")
        raise typer.Exit(0 if ahead else 1)


@legal_hold.command("list")
def list_(tenant: Tenant = "default", as_json: AsJson = False) -> None:
    """List the legal holds that are on."""
    from foureyes.service.privacy.legal_holds import list_legal_holds

    with reading(tenant) as reader:
        holds = list_legal_holds(reader)
    rows = (
        [
            each["id"],
            each["reason_id"],
            f"{each['placed_at']:%Y-%m-%d} by {each['placed_by']}: {each['reason'] or '(erased)'}",
        ]
        for each in holds
    )
    say_list(holds, rows, as_json, "No legal hold is on.")
    for each in holds:
        if each["warning"]:
            tell(f"warning: {each['id']}: {each['warning']}")


@legal_hold.command()
def lift(held_id: HeldId, tenant: Tenant = "default") -> None:
    """Lift a legal hold."""
    from foureyes.service.privacy.legal_holds import lift_legal_hold

    write(tenant, lambda transaction: lift_legal_hold(transaction, held_id))
    say(f"Lifted the legal hold on {held_id}.")
