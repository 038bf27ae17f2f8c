"""eventsourcing: saving a batch of events, with or without its database functions."""

from urllib.parse import urlsplit
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from benchmarks.driving import BATCH, Run, Values, expect, options, values


class Notes(Aggregate):
    @event("Noted")
    def note(self, body: Values) -> None:
        self.last = body


given = options()
url = urlsplit(given.target)
application = Application[UUID](
    env={
        "PERSISTENCE_MODULE": "eventsourcing.postgres",
        "POSTGRES_DBNAME": url.path[1:],
        "POSTGRES_HOST": str(url.hostname),
        "POSTGRES_PORT": str(url.port),
        "POSTGRES_USER": str(url.username),
        "POSTGRES_PASSWORD": "unused",
        "POSTGRES_POOL_SIZE": "4",
        "POSTGRES_ENABLE_DB_FUNCTIONS": "y" if given.work == "notes-functions" else "n",
    }
)


def step() -> None:
    notes = Notes()
    for _ in range(BATCH - 1):
        notes.note(values())
    expect(len(application.save(notes)) == BATCH, "events were lost")


Run(given, BATCH).threads(step)
application.close()
