"""Running the relays that the settings ask for."""

from foureyes.service.service import Service


async def relay_forever(service: Service) -> None:
    """Run until cancelled."""
