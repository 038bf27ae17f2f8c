"""Whether this machine has the keys that its database expects."""

from sqlalchemy import select

from foureyes.errors import Invalid
from foureyes.service.audit.signing_keys import keyring
from foureyes.service.service import Service, system
from ledger.envelope import decode_envelope
from ledger.schema import events
from projections.events import KeyRotated


def check_keys(service: Service) -> None:
    """Raises `Invalid` for another token secret, or a checkpoint key that was rotated since."""
    service.token_secret  # noqa: B018
    for tenant in service.tenants():
        rotations = select(events.c.envelope).where(
            events.c.tenant == tenant, events.c.type == KeyRotated.TYPE
        )
        with service.read(system(tenant, "keys")) as reader:
            newest = reader.connection.scalar(rotations.order_by(events.c.seq.desc()).limit(1))
        if newest and decode_envelope(newest).data["key"] not in {
            str(key.verifier) for key in keyring(service, tenant)
        }:
            raise Invalid(
                "wrong_keys",
                f"The checkpoint key of the tenant {tenant} was rotated, and the new one is not in "
                f"{service.settings.home / 'keys'}. Copy that folder from the machine that rotated "
                f"it. If it is lost, run `foureyes key --rotate --tenant {tenant}`.",
            )
