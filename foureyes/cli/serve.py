"""`foureyes serve` and `foureyes rebuild`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import Tenant, connected, progress, say

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(envvar="FOUREYES_HOST", help="Address to bind.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="FOUREYES_PORT", min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=64, help="Processes to run.")] = 1,
) -> None:
    """Run the API and the dashboard. Migrates the database first."""
    from foureyes import server

    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    server.serve(
        host,
        port,
        workers,
        lambda service: print(f"foureyes is at {address}, on {service.database.url}", flush=True),
    )


@app.command()
def rebuild(tenant: Tenant = "default") -> None:
    """Rebuild the projections from the ledger. Writes wait until it is done."""
    from foureyes.service.rebuild import rebuild

    with connected(tenant) as (service, caller), progress("Rebuilding") as report:
        say(f"Rebuilt from {rebuild(service, caller.tenant, report):,} events.")
