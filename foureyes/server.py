"""A server process: the application, and the work that runs beside it."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import uvicorn
from starlette.types import ASGIApp

from authz.errors import Refusal
from foureyes.api.app import create_app
from foureyes.relay.runner import relay_forever
from foureyes.service.checkpoints import check_for_restore, checkpoint_forever
from foureyes.service.retention import retain_forever
from foureyes.service.service import Service
from foureyes.service.sweeper import sweep_forever
from foureyes.settings import Settings

SHUTDOWN_SECONDS = 10
RESTART_SECONDS = 1

Duty = Callable[[Service], Awaitable[None]]
logger = logging.getLogger("foureyes")


def serve(host: str, port: int, workers: int = 1) -> None:
    """Blocks until a signal ends the server."""
    uvicorn.run(
        "foureyes.server:application",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        server_header=False,
        log_level="warning",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )


def application() -> ASGIApp:
    service = Service(Settings.load())
    check_for_restore(service)

    @asynccontextmanager
    async def lifespan(_app: object) -> AsyncIterator[None]:
        duties: list[Duty] = [
            _feed,
            sweep_forever,
            checkpoint_forever,
            retain_forever,
            relay_forever,
        ]
        tasks = [asyncio.create_task(_keep_running(duty, service)) for duty in duties]
        # What is loaded by now lives forever, and requests leave few cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        yield
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await service.finish()
        service.close()

    return create_app(service, lifespan)


async def _feed(service: Service) -> None:
    await service.feed.run()


async def _keep_running(duty: Duty, service: Service) -> None:
    while True:
        try:
            return await duty(service)
        except Exception as error:
            logger.error(
                "%s stopped, and will start again: %s",
                duty.__name__,
                error if isinstance(error, Refusal) else type(error).__name__,
                exc_info=not isinstance(error, Refusal),
            )
            await asyncio.sleep(RESTART_SECONDS)
