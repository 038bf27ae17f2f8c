"""`foureyes policy`."""

from pathlib import Path
from typing import Annotated

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, read_text, say, say_json, tell

app = typer.Typer(no_args_is_help=True, help="Write, check, try and apply the policy.")

PolicyPath = Annotated[Path, typer.Argument(metavar="FILE", help="A policy, in YAML.")]


@app.command()
def check(file: PolicyPath, tenant: Tenant = "default") -> None:
    """List every mistake in a policy, and what looks unintended. Needs no database."""
    text = _checked(file)
    say(f"{file} is a valid policy, of {len(text.splitlines())} lines.")


@app.command()
def apply(file: PolicyPath, tenant: Tenant = "default") -> None:
    """Put a policy in force, on every server at once."""
    from foureyes.service.policies import apply_policy

    text = _checked(file)
    with connected(tenant) as (service, caller):
        before, after = service.write(
            caller, lambda t: (t.control.policy_version, apply_policy(t, text))
        )
    say(f"Version {after} is in force." if after != before else f"No change from version {after}.")


@app.command()
def show(
    version: Annotated[int | None, typer.Option(min=1, help="An earlier version.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Print the policy in force, or an earlier one to apply again."""
    from foureyes.service.policies import policy_version

    with connected(tenant) as (service, caller), service.read(caller) as reader:
        found = policy_version(reader, version)
    if as_json:
        say_json(found)
        return
    tell(f"Version {found['version']}, applied by {found['applied_by']}.")
    # Unchanged, so that it can be applied again. YAML admits no terminal control character.
    print(found["text"], end="")


def _checked(file: Path) -> str:
    from authz.policy_reader import policy_warnings, read_policy

    text = read_text(file)
    for warning in policy_warnings(read_policy(text)):
        tell(f"warning: {warning}")
    return text
