"""Erasing payloads past an age."""

from foureyes.service.service import Service


async def retain_forever(service: Service) -> None:
    """Run until cancelled."""
