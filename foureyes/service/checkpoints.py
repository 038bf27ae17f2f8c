"""Signed checkpoints."""

from foureyes.service.service import Service


def check_for_restore(service: Service) -> None:
    """Runs before a server takes its first request."""


async def checkpoint_forever(service: Service) -> None:
    """Run until cancelled."""
