"""Telling a misspelt tenant, or the wrong home, from one in which nothing has happened."""

from foureyes.engine.reader import Reader
from foureyes.errors import NotFound, suggestion
from ledger import log


def require_events(reader: Reader) -> None:
    if reader.log.head().size:
        return
    # Only whoever holds the keys may learn of other tenants.
    sizes = log.sizes(reader.connection) if reader.caller.holds_keys else {}
    hint = suggestion(reader.tenant, (tenant for tenant, size in sizes.items() if size))
    raise NotFound(
        "empty_log",
        f"The tenant {reader.tenant} has no events.{hint} Check --tenant and FOUREYES_HOME.",
    )
