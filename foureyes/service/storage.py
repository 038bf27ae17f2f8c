"""Opening the database, and bringing its schema up to date."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from sqlalchemy import URL, Connection, exc, inspect, make_url, text

from foureyes.engine.committer import unavailable
from foureyes.errors import Invalid
from foureyes.settings import Settings
from ledger.database import Database, DatabaseUnavailable
from ledger.log import DamagedLog
from projections.replay import Progress, quietly
from projections.upgrade import derive_all

SCHEMA_REVISION = "0002"
MIGRATION_WAIT_SECONDS = 600
_MIGRATION_LOCK = int.from_bytes(b"foureyes") >> 1


def open_database(settings: Settings, progress: Progress = quietly) -> Database:
    """`progress` hears of an upgrade, which goes through every event."""
    url = _url(settings)
    with explained():
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only if it is new: closing a file drops every lock that this process has on it.
        if (file := sqlite_file(settings)) and not file.exists():
            file.touch(mode=0o600)
    database = Database(url.render_as_string(hide_password=False))
    try:
        if database.is_sqlite:
            _use_wal(database)
        elif database.shares_sessions():
            # Our settings for durability and isolation would be lost, and our statements mixed up.
            database.close()
            raise Invalid(
                "bad_database",
                f"The database {database.name} is behind a pooler in transaction mode. "
                "Connect directly, or use session mode.",
            )
        with database.connect() as connection:
            current = _revision(connection)
        if current != SCHEMA_REVISION:
            _migrate(database, progress)
    except (DatabaseUnavailable, exc.DatabaseError) as error:
        database.close()
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise Invalid(
            "bad_database",
            f"The database {database.name} cannot be opened: {cause}. Check that it is running, "
            "and that FOUREYES_DATABASE_URL names it and a role that may use it. A restricted "
            "role needs `foureyes migrate --grant ROLE`, run as the owner, after each upgrade.",
        ) from None
    return database


@contextmanager
def explained() -> Iterator[None]:
    """Turns trouble with the home folder or the database into a `Refusal`."""
    try:
        yield
    except DatabaseUnavailable as error:
        raise unavailable(error) from None
    except OSError as error:
        raise Invalid(
            "bad_home",
            f"{error.filename or 'The keys'}: {error.strerror}. "
            "Set FOUREYES_HOME to a folder you can write.",
        ) from None


def sqlite_file(settings: Settings) -> Path | None:
    """Where the database is or would be made. None for PostgreSQL."""
    url = _url(settings)
    return Path(str(url.database)) if url.drivername == "sqlite" else None


def migrations_folder() -> Path:
    package = Path(__file__).parents[1]
    installed = package / "_migrations"
    return installed if installed.exists() else package.parent / "alembic"


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.home / "foureyes.db"))
    try:
        url = make_url(settings.database_url)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername == "sqlite" and url.database and url.database != ":memory:":
        return url
    raise Invalid(
        "bad_setting",
        "FOUREYES_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
    )


def _use_wal(database: Database) -> None:
    # Changing the journal does not wait for a lock, as other statements do.
    for attempts_left in reversed(range(100)):
        try:
            with database.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except DatabaseUnavailable as error:
            if not attempts_left or "locked" not in str(error):
                raise
            time.sleep(0.05)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(database: Database, progress: Progress) -> None:
    # Imported here because it is slow to import, and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    if database.is_sqlite:
        with database.connect() as connection:
            # The journal of a statement that drops a table is as large as the table.
            connection.exec_driver_sql("PRAGMA temp_store = FILE")
    with closing(database), database.transaction(MIGRATION_WAIT_SECONDS) as connection:
        if not database.is_sqlite:
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            if connection.scalar(text("SHOW server_encoding")) != "UTF8":
                raise Invalid(
                    "bad_database", "The database is not UTF-8. Create it with ENCODING 'UTF8'."
                )
        if (found := _revision(connection) or "") > SCHEMA_REVISION:
            raise Invalid(
                "newer_schema",
                f"The database has schema {found}, and this foureyes knows only up to "
                f"{SCHEMA_REVISION}. Upgrade foureyes.",
            )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        if found not in ("", SCHEMA_REVISION):
            try:
                derive_all(connection, progress)
            except (DamagedLog, msgspec.DecodeError) as error:
                raise Invalid(
                    "damaged_log",
                    f"The log is damaged, so nothing was upgraded: {error}. Run `foureyes verify` "
                    "with the version that you had, and restore a sound backup.",
                ) from None
