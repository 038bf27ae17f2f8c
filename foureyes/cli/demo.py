"""`foureyes demo`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from foureyes.cli.terminal import say, tell
from foureyes.errors import Invalid

if TYPE_CHECKING:
    from random import Random

    from foureyes.demo.customers import Case
    from foureyes.demo.shop import Shop

HOST = "127.0.0.1"
USUAL_PORT = 8000

app = typer.Typer()


@app.command()
def demo(
    stay: Annotated[
        bool | None,
        typer.Option(
            "--stay/--once",
            help="Keep the dashboard up after the story, or exit.  [default: stay on a terminal]",
            show_default=False,
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The dashboard's.  [default: 8000, or any free one]"),
    ] = None,
) -> None:
    """Watch an after-sales agent at work. Its scratch folder is removed afterwards."""
    import signal
    from contextlib import closing, suppress
    from datetime import timedelta
    from random import Random
    from tempfile import TemporaryDirectory

    from foureyes.demo.history import DAYS, TurnedBackClock, write_history
    from foureyes.demo.shop import Shop
    from foureyes.service.service import Service
    from foureyes.settings import Settings

    staying = sys.stdout.isatty() if stay is None else stay
    port = _free_port(port) if staying else None
    # Settings meant for a real installation would send the demo's refunds there.
    for name in [name for name in os.environ if name.upper().startswith("FOUREYES_")]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="foureyes-demo-") as home:
        os.environ.update(FOUREYES_HOME=home, FOUREYES_LOG_LEVEL="warning")
        clock, random = TurnedBackClock(timedelta(days=DAYS if staying else 0)), Random(4)
        with closing(Service(Settings.load(), clock)) as service:
            shop, waiting = Shop(service), []
            if staying:
                tell("Writing a week of sample history...\n")
                waiting = write_history(shop, clock, random)
            _tell_story(shop)
            if port is not None:
                _stay_up(shop, random, waiting, port)
            else:
                say("\nTo keep the demo up, with its dashboard: foureyes demo --stay")


def _tell_story(shop: "Shop") -> None:
    from foureyes.cli.trace import tree
    from foureyes.demo.story import KETTLE, story
    from foureyes.service.actions.queries import all_events
    from foureyes.service.terms import EventFilter

    for line in story(shop):
        say(line)
    say(f"\n6. Every step is in the ledger. This is `foureyes trace {KETTLE.id}`:\n")
    with shop.service.read(shop.operator) as reader:
        say("\n".join(tree(all_events(reader, EventFilter(business_id=KETTLE.id)))))


def _stay_up(shop: "Shop", random: "Random", waiting: list["Case"], port: int) -> None:
    from datetime import timedelta
    from functools import partial
    from threading import Event, Thread

    from foureyes import server
    from foureyes.demo.agent import keep_working
    from foureyes.service.access.sign_in import issue_link

    def announce(text: str) -> None:
        say(text)
        sys.stdout.flush()

    service, url = shop.service, f"http://{HOST}:{port}"
    link = partial(
        issue_link, secret=service.token_secret, base_url=url, lifetime=timedelta(hours=12)
    )
    mei, omar = (
        service.write(shop.operator, partial(link, principal=principal))
        for principal in ("user:mei", "user:omar")
    )
    invitation = (
        f"\nThe agent keeps working. Sign in as mei, and approve a refund:\n\n  {mei}\n\n"
        f"For a second pair of eyes, open omar's link in a private window:\n\n  {omar}\n\n"
        f"Each link works once. For another:\n\n"
        f"  FOUREYES_HOME={service.settings.home} foureyes login user:mei --port {port}\n\n"
        "Ctrl-C ends the demo and removes its data.\n"
    )
    stop = Event()
    agent = Thread(target=keep_working, args=(shop, random, waiting, announce, stop))
    agent.start()
    try:
        server.serve(HOST, port, ready=lambda _: announce(invitation))
    finally:
        stop.set()
        agent.join()


def _free_port(asked: int | None) -> int:
    import socket
    from contextlib import suppress

    for port in [asked] if asked else [USUAL_PORT, 0]:
        with suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise Invalid("port_in_use", f"Port {asked} is not free. Choose another, or leave out --port.")
