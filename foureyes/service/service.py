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

from authz.tokens import Caller, TokenKind, check_tenant, read_token
from foureyes.engine.batch import Command as Command
from foureyes.engine.batch import Job
from foureyes.engine.committer import Committed, Committer, damaged, unavailable
from foureyes.engine.reader import Cache
from foureyes.engine.reader import Reader as Reader
from foureyes.engine.transaction import Transaction as Transaction
from foureyes.engine.witness import Witnesses
from foureyes.engine.writer import Writer
from foureyes.errors import Invalid
from foureyes.service import keys
from foureyes.service.feed import Feed
from foureyes.service.storage import explained, open_database
from foureyes.settings import Settings
from ledger import log
from ledger.database import DatabaseUnavailable
from ledger.log import DamagedLog

MAX_COMMITTING_TENANTS = 16
MAX_READS = 12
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
        self.witnesses = Witnesses(settings.home)
        self.feed = Feed(self.database, self.witnesses)
        self.authenticate = lru_cache(maxsize=16384)(self._authenticate)
        self._writers: dict[str, Writer] = {}
        self._threads = ThreadPoolExecutor(MAX_COMMITTING_TENANTS, "commit")
        self._read_threads = ThreadPoolExecutor(MAX_READS, "read")
        self._read_turns: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(MAX_READS_PER_TENANT)
        )
        self.observers: list[Callable[[Committed], None]] = [self.feed.deliver]
        """Told of each batch, in the thread that committed it."""

    @property
    def token_secret(self) -> bytes:
        """Raises on a machine with the wrong keys, where commands that need none still work."""
        if isinstance(self._token_secret, Invalid):
            raise self._token_secret
        return self._token_secret

    @property
    def waiting_writes(self) -> int:
        return sum(writer.waiting for writer in list(self._writers.values()))

    def write(self, caller: Caller, command: Callable[[Transaction], Result]) -> Result:
        return self._writer(caller.tenant).write(Job(caller, command))  # type: ignore[no-any-return]

    def submit(
        self, caller: Caller, command: Callable[[Transaction], Result], size_bytes: int = 0
    ) -> Awaitable[Result]:
        """Join the tenant's next group commit. The answer comes once that is durable."""
        return self._writer(caller.tenant).submit(Job(caller, command), size_bytes)

    @contextmanager
    def read(self, caller: Caller, *, snapshot: bool = False) -> Iterator[Reader]:
        """With `snapshot`, every query sees the same moment."""
        try:
            with self.database.snapshot() if snapshot else self.database.connect() as connection:
                reader = Reader(caller, self.clock(), Cache(connection, caller.tenant))
                reader.want_admission(caller)
                reader.admit(caller)
                yield reader
        except DamagedLog as error:
            raise damaged(error) from None
        except DatabaseUnavailable as error:
            raise unavailable(error) from None

    async def query(self, caller: Caller, query: Callable[[Reader], Result]) -> Result:
        def run() -> Result:
            with self.read(caller) as reader:
                return query(reader)

        async with self._read_turns[caller.tenant]:
            return await asyncio.get_running_loop().run_in_executor(self._read_threads, run)

    def tenants(self) -> dict[str, int]:
        """Each tenant, and how many events it has."""
        try:
            with self.database.connect() as connection:
                return log.sizes(connection)
        except DatabaseUnavailable as error:
            raise unavailable(error) from None

    async def finish(self) -> None:
        """Wait until every accepted command is committed."""
        while self.waiting_writes:
            await asyncio.sleep(0.01)

    def close(self) -> None:
        self._threads.shutdown()
        self._read_threads.shutdown(cancel_futures=True)
        self.database.close()

    def _authenticate(self, token: str, kind: TokenKind = "api") -> Caller:
        return read_token(token, kind, self.token_secret)

    def _writer(self, tenant: str) -> Writer:
        if tenant not in self._writers:
            committer = Committer(
                self.database, tenant, lambda: self.clock(), self.witnesses[tenant], self.observers
            )
            self._writers.setdefault(tenant, Writer(committer, self._threads))
        return self._writers[tenant]
