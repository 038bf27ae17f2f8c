"""A server process: the application, and the work that runs beside it."""

import asyncio
import gc
import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from foureyes import logs, metrics
from foureyes.api.app import create_app
from foureyes.api.entrance import Entrance
from foureyes.api.settings import ServerSettings
from foureyes.dashboard.app import mount_dashboard
from foureyes.errors import Invalid, Refusal
from foureyes.job_pipe import STALL_SECONDS
from foureyes.relay.cards.presses import Presses
from foureyes.relay.runner import check_relay_settings, relay_forever
from foureyes.service.actions.sweeper import sweep_forever
from foureyes.service.audit.checkpoints import check_for_restore, checkpoint_forever
from foureyes.service.findings.scan import scan_forever
from foureyes.service.installation.identity import mark_as_served
from foureyes.service.installation.key_check import check_keys
from foureyes.service.privacy.retention import retain_forever
from foureyes.service.service import Service
from foureyes.service.storage import explained
from foureyes.settings import Settings
from foureyes.web.connection import IDLE_SECONDS, Connection

SHUTDOWN_SECONDS = 15
RESTART_SECONDS = 1
BACKLOG = 4096
MAX_OPEN_FILES = 65_536
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

Duty = Callable[[Service], Awaitable[None]]
logger = logging.getLogger("foureyes")


def serve(
    host: str, port: int, workers: int = 1, ready: Callable[[Service], None] = lambda service: None
) -> None:
    """Blocks until a signal ends the server. Whatever would stop a worker is raised here, first."""
    logs.configure(ServerSettings.load().log_level)
    _allow_many_connections()
    with closing(Service(Settings.load())) as service:
        app = _application(service)
        with _bind(host, port) as listener:
            ready(service)
            if workers == 1:
                # uvicorn raises the signal again once it has shut down, and that is no failure.
                signal.signal(signal.SIGTERM, signal.default_int_handler)
                with suppress(KeyboardInterrupt):
                    uvicorn.Server(_config(app)).run([listener])
                return
            service.close()
            # In memory where that is possible: a mapped file on a full disk kills its writer.
            in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
            with tempfile.TemporaryDirectory(prefix="foureyes-", dir=in_memory) as folder:
                os.environ[metrics.FOLDER_VARIABLE] = folder
                Multiprocess(_config("foureyes.server:worker", workers), [listener]).run()


def worker() -> ASGIApp:
    """The application of one worker among several. If it exits, its parent starts another."""
    logs.configure(ServerSettings.load().log_level)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        return _application(Service(Settings.load()))
    except Refusal as refusal:
        logger.error("a worker could not start", extra={"cause": refusal.detail})
        logging.shutdown()
        sys.exit(1)


def _application(service: Service) -> ASGIApp:
    check_keys(service)
    service.observers.append(metrics.observe)
    check_relay_settings(service)
    presses = Presses(service)
    check_for_restore(service)
    with explained():
        if not service.database.syncs():
            logger.warning("PostgreSQL has fsync off: a power cut can lose commits. Turn it on")

    @asynccontextmanager
    async def lifespan(_app: object) -> AsyncIterator[None]:
        await asyncio.to_thread(presses.load_apps)
        duties: list[Duty] = [
            _feed,
            sweep_forever,
            scan_forever,
            checkpoint_forever,
            retain_forever,
            relay_forever,
            metrics.sample_forever,
        ]
        tasks = [asyncio.create_task(_keep_running(duty, service)) for duty in duties]
        _on_stop_signal(service.feed.close)
        await service.feed.first_poll.wait()
        # What is loaded by now lives forever, and requests leave few cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        yield
        await service.finish()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await service.finish()
        service.close()
        logging.shutdown()

    app = create_app(service, lifespan)
    with explained():
        app.state.identity = mark_as_served(service.settings)
    presses.mount(app)
    mount_dashboard(app, service)
    return Entrance(app)


def _config(app: ASGIApp | str, workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="on",
        backlog=BACKLOG,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=30,
        workers=workers,
        factory=isinstance(app, str),
    )


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise Invalid(
            "bad_address",
            f"Cannot listen on {host}:{port}: {cause}. "
            "Stop the program that uses it, or choose another --port or --host.",
        ) from None
    if sys.platform == "linux":
        # Closing waits for the answer to be read, so a client that never reads would stay for good.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)
    return listener


def _allow_many_connections() -> None:
    """Each waiting request is an open file, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _on_stop_signal(callback: Callable[[], None]) -> None:
    """Call back as a shutdown begins. uvicorn says so only after every request has ended."""
    loop = asyncio.get_running_loop()
    uvicorns: dict[int, Any] = {number: signal.getsignal(number) for number in STOP_SIGNALS}

    def handle(number: int, frame: object) -> None:
        uvicorns[number](number, frame)
        loop.call_soon_threadsafe(callback)

    for number in STOP_SIGNALS:
        signal.signal(number, handle)


def _stop_with_parent() -> None:
    """End this worker if its parent is killed, or it would keep the port from the next server."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(os.environ[metrics.FOLDER_VARIABLE], ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)


async def _feed(service: Service) -> None:
    await service.feed.run()


async def _keep_running(duty: Duty, service: Service) -> None:
    while True:
        try:
            return await duty(service)
        except Exception as error:
            cause = error.detail if isinstance(error, Refusal) else None
            logger.error(
                "a background task stopped, and will start again",
                extra={"task": duty.__name__, "cause": cause},
                exc_info=cause is None,
            )
            await asyncio.sleep(RESTART_SECONDS)
