"""`foureyes serve`, `foureyes migrate` and `foureyes rebuild`."""

from typing import Annotated

import typer

from foureyes.cli.terminal import Port, Tenant, connected, progress, say, tell

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(envvar="FOUREYES_HOST", help="Address to bind.")
    ] = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[
        int, typer.Option(envvar="FOUREYES_WORKERS", min=1, max=64, help="Processes to run.")
    ] = 1,
) -> None:
    """Run the API and the dashboard. Migrates the database first."""
    from foureyes import server
    from foureyes.settings import misspelt_settings

    for warning in misspelt_settings():
        tell(f"warning: {warning}")
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    server.serve(
        host,
        port,
        workers,
        lambda service: print(f"foureyes is at {address}, on {service.database.name}", flush=True),
    )


@app.command()
def migrate(
    grant: Annotated[
        str | None,
        typer.Option(
            metavar="ROLE", help="Let this PostgreSQL role serve, but not change or delete events."
        ),
    ] = None,
    accept_keys: Annotated[
        bool,
        typer.Option(
            "--accept-keys",
            help="Expect the keys in FOUREYES_HOME from now on, in place of others.",
        ),
    ] = False,
) -> None:
    """Bring the database's schema up to date. Run it as the database's owner."""
    from contextlib import closing

    from foureyes.service import keys, storage
    from foureyes.service.installation import roles
    from foureyes.settings import Settings

    settings = Settings.load()
    with progress("Upgrading") as report:
        opened = storage.open_database(settings, report)
    with closing(opened) as database, storage.explained():
        say(f"{database.name} has schema {storage.SCHEMA_REVISION}.")
        if grant:
            roles.grant_server_role(database, grant)
            say(f"{grant} may serve it, and may not change or delete events.")
        if accept_keys:
            keys.accept_keys(settings.home, database)
            say(f"It expects the keys in {settings.home / 'keys'}. Restart every server with them.")


@app.command()
def rebuild(tenant: Tenant = "default") -> None:
    """Rebuild the projections from the ledger. Writes wait until it is done."""
    from foureyes.service.access.tenants import require_events
    from foureyes.service.installation.rebuild import rebuild

    with connected(tenant) as (service, caller), progress("Rebuilding") as report:
        with service.read(caller) as reader:
            require_events(reader)
        say(f"Rebuilt from {rebuild(service, caller.tenant, report):,} events.")
