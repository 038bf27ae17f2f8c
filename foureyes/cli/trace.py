"""`foureyes trace` and `foureyes reveal`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, say_either, say_json
from foureyes.errors import NotFound
from foureyes.visible_text import visible

if TYPE_CHECKING:
    from foureyes.service.views import EventView

FOLD_CHARACTERS = 160

app = typer.Typer()


@app.command()
def trace(
    any_id: Annotated[
        str,
        typer.Argument(metavar="ID", help="An action, request, conversation, business or user id."),
    ],
    full: Annotated[bool, typer.Option("--full", help="Fold no long value.")] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Show an id's intents, calls, votes and results."""
    from foureyes.service.audit.traces import whole_trace

    with connected(tenant) as (service, caller), service.read(caller, snapshot=True) as reader:
        events = list(whole_trace(reader, any_id))
    if not events:
        raise NotFound("not_found", f"Nothing in tenant {tenant} has that id. Check both.")
    say_either({"items": events, "next_cursor": None}, tree(events, full=full), as_json)


@app.command()
def reveal(
    action_id: Annotated[str, typer.Argument(metavar="ACTION", help="An action's id.")],
    reason: Annotated[str, typer.Option(help="Why you need its masked values. It is recorded.")],
    tenant: Tenant = "default",
) -> None:
    """Print an action as JSON with nothing masked, and record that."""
    from foureyes.service.actions.reveal import reveal
    from foureyes.service.inputs import RevealInput, validate
    from foureyes.service.terms import ActionFilter

    validate(ActionFilter, {"action_id": action_id})
    given = validate(RevealInput, {"reason": reason})
    with connected(tenant) as (service, caller):
        say_json(service.write(caller, lambda t: reveal(t, action_id, given.reason)))


def tree(events: Iterable["EventView"], *, full: bool = False) -> Iterator[str]:
    """Lines that nest events under their action, and actions and notes under their request."""
    from foureyes.service.audit.traces import by_request

    for request in by_request(events):
        branches: dict[str | int, list[EventView]] = {}
        for event in request.events:
            branches.setdefault(event["action_id"] or event["seq"], []).append(event)
        asked, started = f" for {request.user}" if request.user else "", request.events[0]["time"]
        asked += "".join(f" in conversation {each}" for each in request.conversation_ids)
        yield visible(f"request {request.request_id}{asked}  ({started:%Y-%m-%d} UTC)")
        for (stem, indent), branch in zip(_stems(len(branches)), branches.values(), strict=True):
            first = branch[0]
            if first["action_id"] is None:
                yield stem + _line(first, full)
                continue
            statuses = [each["data"]["status"] for each in branch if "status" in each["data"]]
            about = f" on {first['business_id']}" if first["business_id"] else ""
            yield stem + visible(f"{first['tool']}{about}: {statuses[-1]}  {first['action_id']}")
            for (twig, _), event in zip(_stems(len(branch)), branch, strict=True):
                yield indent + twig + _line(event, full)


def _stems(count: int) -> list[tuple[str, str]]:
    return [("├─ ", "│  ")] * (count - 1) + [("└─ ", "   ")]


def _line(event: "EventView", full: bool) -> str:
    data = event["data"]
    parts = [
        f"{event['time']:%H:%M:%S} {event['type'].removeprefix('action.')} by {event['actor']}"
    ]
    if "lender" in data:
        parts[0] += f" for {data['lender']}"
    if isinstance(decision := data.get("decision"), dict):
        reasons = (each.get("name") or each["code"] for each in decision.get("reasons", ()))
        because = ", ".join([f"policy {decision['policy_version']}", *reasons])
        parts.append(f"{data.get('status', 'pending')} ({because})")
    parts += [
        value
        for name in ("decision", "outcome", "code", "name", "model")
        if isinstance(value := data.get(name), str)
    ]
    if event["type"] in ("action.resolved", "action.lost"):
        parts.append(data["status"])
    if "duration_ms" in data:
        parts.append(f"{data['duration_ms']:,.0f} ms")
    if "usage" in data:
        parts.append(f"{data['usage']['total_tokens']:,} tokens")
    if "compensates" in data:
        parts.append(f"undoes {data['compensates']}")
    parts += [flag for flag in ("late", "flagged") if data.get(flag)]
    if erasure := event["erasure"]:
        parts.append(f"(erased by {erasure['by']}: {erasure['reason']})")
    elif event["erased"]:
        parts.append("(its payload is missing: run `foureyes verify`)")
    for name, value in (event["payload"] or {}).items():
        if name == "body" and isinstance(value, dict) and value.keys() == {"text"}:
            value = value["text"]
        parts.append(_folded(value, full) if name == "body" else f"{name} {_folded(value, full)}")
    return visible("  ".join(parts))


def _folded(value: Any, full: bool) -> str:
    from foureyes.service.terms import codec

    text = codec.dumps(value).decode()
    if full or len(text) <= FOLD_CHARACTERS:
        return text
    return f"{text[:FOLD_CHARACTERS]}... [{len(text) - FOLD_CHARACTERS:,} more: use --full]"
