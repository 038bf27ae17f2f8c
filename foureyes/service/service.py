"""The door through which every adapter reaches the ledger."""

import asyncio
import getpass
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar

from authz.errors import Invalid, Unavailable
from authz.tokens import Caller, TokenKind, check_tenant, read_token
from foureyes.service.batch import Command, Job
from foureyes.service.committer import Committed, Committer, unavailable
from foureyes.service.evidence.witness import Witnesses
from foureyes.service.feed import Feed
from foureyes.service.installation import keys
from foureyes.service.installation.storage import explained, open_database
from foureyes.service.session import Cache, Reader, Transaction
from foureyes.settings import Settings
from ledger import log
from ledger.database import Database, DatabaseUnavailable
from ledger.drafts import Drafts
from ledger.sqlite_drafts import SqliteDrafts
from ledger.writer import QueueFull, Writer

MAX_COMMITTING_TENANTS = 16
MAX_READS = 12
GLANCE_BYTES = 512
MAX_READS_PER_TENANT = 4

Result = TypeVar("Result")


def wall_clock() -> datetime:
    return datetime.now(UTC)


def operator(tenant: str) -> Caller:
    """Whoever runs a command on a machine that has the keys."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        name = "unknown"
    return Caller(check_tenant(tenant), f"cli:{name}")


def system(tenant: str, part: str) -> Caller:
    return Caller(tenant, f"system:{part}")


def _overdue() -> Unavailable:
    return unavailable(DatabaseUnavailable("a write waited too long for its tenant's lock or disk"))


def _drafts(database: Database) -> Drafts:
    if database.is_sqlite:
        return SqliteDrafts(database)
    # Imported here because psycopg is slow to import, and SQLite has no use for it.
    from ledger.postgresql_drafts import PostgresqlDrafts

    return PostgresqlDrafts(database)


class Service:
    """`write` and `read` block. `submit` and `query` are the same two for an event loop."""

    def __init__(self, settings: Settings, clock: Callable[[], datetime] = wall_clock) -> None:
        self.settings = settings
        self.clock = clock
        self.database = open_database(settings)
        self._token_secret: bytes | Invalid
        try:
            with explained():
                self._token_secret = keys.token_secret(settings.home, self.database)
        except Invalid as refusal:
            self._token_secret = refusal
        self._drafts = _drafts(self.database)
        self.witnesses = Witnesses(settings.home)
        self.feed = Feed(self.database, self._drafts, self.witnesses)
        self.authenticate = lru_cache(maxsize=16384)(self._authenticate)
        self._committers: dict[str, Committer] = {}
        self._writers: dict[str, Writer[Job]] = {}
        self._threads = ThreadPoolExecutor(MAX_COMMITTING_TENANTS, "commit")
        self._read_threads = ThreadPoolExecutor(MAX_READS, "read")
        self._read_turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MAX_READS_PER_TENANT)
        )
        self.observers: list[Callable[[Committed], None]] = []
        """Told of each batch, in the thread that committed it."""

    @property
    def token_secret(self) -> bytes:
        """Raises on a machine with the wrong keys, where commands that need none still work."""
        if isinstance(self._token_secret, Invalid):
            raise self._token_secret
        return self._token_secret

    @property
    def waiting_writes(self) -> int:
        return sum(writer.waiting for writer in self._writers.values())

    def write(self, caller: Caller, command: Callable[[Transaction], Result]) -> Result:
        [outcome] = self._committer(caller.tenant).commit([Job(caller, command)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    def submit(
        self, caller: Caller, command: Callable[[Transaction], Result], size_bytes: int = 0
    ) -> Awaitable[Result]:
        """Join the tenant's next group commit. The answer comes once that is durable."""
        writer = self._writers.get(caller.tenant)
        if writer is None:
            writer = self._writers[caller.tenant] = Writer(self._committer(caller.tenant), _overdue)
        try:
            return writer.submit(Job(caller, command), size_bytes)
        except QueueFull:
            raise Unavailable(
                "overloaded", "Too many writes are waiting. Nothing was done: try again soon."
            ) from None

    @contextmanager
    def read(self, caller: Caller, *, snapshot: bool = False) -> Iterator[Reader]:
        """With `snapshot`, every query sees the same moment."""
        try:
            with self.database.snapshot() if snapshot else self.database.connect() as connection:
                reader = Reader(connection, caller, self.clock(), Cache(connection, caller.tenant))
                reader.want_admission(caller)
                reader.admit(caller)
                yield reader
        except DatabaseUnavailable as error:
            raise unavailable(error) from None

    async def query(self, caller: Caller, query: Callable[[Reader], Result]) -> Result:
        def run() -> Result:
            with self.read(caller) as reader:
                return query(reader)

        async with self._read_turns[caller.tenant]:
            return await asyncio.get_running_loop().run_in_executor(self._read_threads, run)

    def glance(self, caller: Caller, query: Command[Result]) -> Awaitable[Result]:
        """A read of what was just written: from the writer's cache, when that needs no lock."""
        if self._committer(caller.tenant).overlaps:
            return self.submit(caller, query, GLANCE_BYTES)
        return self.query(caller, query)  # type: ignore[arg-type]

    def tenants(self) -> dict[str, int]:
        """Each tenant, and how many events it has."""
        try:
            with self.database.connect() as connection:
                return log.sizes(connection)
        except DatabaseUnavailable as error:
            raise unavailable(error) from None

    async def finish(self) -> None:
        """Wait until every accepted command is committed."""
        for writer in list(self._writers.values()):
            await writer.finish()

    def close(self) -> None:
        self._drafts.close()
        self._threads.shutdown()
        self._read_threads.shutdown(cancel_futures=True)
        self.database.close()

    def _authenticate(self, token: str, kind: TokenKind = "api") -> Caller:
        return read_token(token, kind, self.token_secret)

    def _committer(self, tenant: str) -> Committer:
        if tenant not in self._committers:
            new = Committer(
                self.database,
                tenant,
                lambda: self.clock(),
                self.feed,
                self.observers,
                self._threads,
                self._drafts,
                self.witnesses[tenant],
            )
            self._committers.setdefault(tenant, new)
        return self._committers[tenant]
