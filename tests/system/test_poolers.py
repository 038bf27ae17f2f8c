"""PostgreSQL behind a real PgBouncer."""

import shutil
import subprocess
from contextlib import closing, contextmanager

import psycopg
import pytest

from foureyes.errors import Invalid
from tests.conftest import missing
from tests.support.postgres import free_port
from tests.support.probes import is_listening
from tests.support.site import Site, wait_until


@contextmanager
def pooled(postgres, *settings):
    """Gives the URL of a new database, through the pooler."""
    if not shutil.which("pgbouncer"):
        missing("pgbouncer is not installed")
    port = free_port()
    lines = [
        *("[databases]", f"* = host=127.0.0.1 port={postgres.port} user=foureyes", "[pgbouncer]"),
        *("listen_addr=127.0.0.1", f"listen_port={port}", "unix_socket_dir=", "auth_type=any"),
        *settings,
    ]
    (file := postgres.folder / f"pgbouncer-{port}.ini").write_text("\n".join(lines))
    with subprocess.Popen(["pgbouncer", file], user=postgres.user) as pooler:
        try:
            wait_until(lambda: is_listening(port))
            yield postgres.create_database().replace(f":{postgres.port}/", f":{port}/")
        finally:
            pooler.kill()


def test_session_mode_works(postgres, tmp_path):
    with pooled(postgres, "pool_mode=session") as url, closing(Site(tmp_path, url)) as site:
        assert site.apply() == 1


@pytest.mark.parametrize("rotates", [0, 1])
def test_transaction_mode_is_refused(postgres, tmp_path, rotates):
    with pooled(postgres, "pool_mode=transaction", f"server_round_robin={rotates}") as url:
        with psycopg.connect(url) as one, psycopg.connect(url) as other:
            for each in (one, other):
                each.execute("SELECT 'this leaves two sessions in the pool'")

        with pytest.raises(Invalid, match="use session mode"):
            Site(tmp_path, url)
