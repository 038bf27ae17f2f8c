"""With the database away, hung or full, callers get a 503, nothing runs, and service returns."""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.postgres import Postgres
from tests.support.probes import METRICS_TOKEN, get, metric
from tests.support.site import Site, wait_until
from tests.support.wire import Wire

CALL = {"request_id": "r", "claim": True, "claim_id": "mine"}


@pytest.fixture(scope="module")
def fragile(postgres, tmp_path_factory):
    """A server that reaches a PostgreSQL of its own through a wire."""
    own = Postgres()
    site = Site(tmp_path_factory.mktemp("home"), own.create_database())
    site.postgres, site.wire = own, Wire(site.database_url)
    site.apply()
    site.serve(FOUREYES_DATABASE_URL=site.wire.url, FOUREYES_METRICS_TOKEN=METRICS_TOKEN)
    site.bot = site.client("agent:bot")
    yield site
    site.close()
    site.wire.close()
    own.close()


def propose(site, key):
    return site.bot.propose("add_tag", {"tag": key}, idempotency_key=key, **CALL)


def assert_refused(answer):
    assert (answer.http, answer["code"]) == (503, "database_unavailable")
    assert answer.headers["retry-after"] == "1"


def assert_down(server):
    wait_until(lambda: get(server, "/readyz").status_code == 503)
    assert get(server, "/healthz").status_code == 200
    assert metric(server, "database_up") == 0


def assert_returns_having_done_nothing(site, key):
    wait_until(lambda: get(site.servers[0], "/readyz").status_code == 200)
    again = propose(site, key)
    assert (again.http, again["execute"]) == (201, True)


def test_the_database_is_away(fragile):
    fragile.postgres.stop()

    assert_refused(propose(fragile, "away"))
    assert_refused(fragile.bot.get("/v1/actions"))
    assert_down(fragile.servers[0])

    fragile.postgres.start()
    assert_returns_having_done_nothing(fragile, "away")


def test_the_database_hangs(fragile):
    key = "hung"
    fragile.wire.flowing.clear()

    with ThreadPoolExecutor() as threads:
        read = threads.submit(fragile.bot.get, "/v1/actions")
        assert_refused(propose(fragile, key))
        assert_refused(read.result())
    assert_refused(propose(fragile, key))
    assert_down(fragile.servers[0])

    fragile.wire.flowing.set()
    assert_returns_having_done_nothing(fragile, key)


@pytest.mark.parametrize(("delivered", "status"), [(False, 201), (True, 200)])
def test_a_commit_whose_answer_is_lost_is_settled_by_sending_again(fragile, delivered, status):
    # The server's own work, such as a checkpoint, may take the cut.
    for attempt in range(10):
        key = f"cut-{delivered}-{attempt}"
        fragile.wire.cut_next_commit(delivered=delivered)
        if (first := propose(fragile, key)).http != 201:
            break
        fragile.wire.forget_cuts()

    assert_refused(first)
    again = wait_until(lambda: (answer := propose(fragile, key)).http != 503 and answer)

    assert (again.http, again["execute"]) == (status, True)


def test_the_database_has_become_read_only(fragile):
    def set_read_only(value):
        with psycopg.connect(fragile.database_url, autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

    set_read_only("on")
    wait_until(lambda: fragile.bot.propose("get_order", {}).http != 201)
    assert_refused(propose(fragile, "standby"))

    set_read_only("off")
    assert (
        wait_until(lambda: (answer := propose(fragile, "standby")).http != 503 and answer).http
        == 201
    )


def test_the_disk_is_full(dialect, request):
    if dialect == "postgresql":
        request.getfixturevalue("postgres")
    with tempfile.TemporaryDirectory() as disk:
        # A mount that only these processes see, and that ends with them.
        script = f'mount -t tmpfs -o size=100m tmpfs {disk} && TMPDIR={disk} exec "$@"'
        on_a_small_disk = ["unshare", "--mount", "sh", "-c", script, "sh"]
        if not shutil.which("unshare") or subprocess.run([*on_a_small_disk, "true"]).returncode:
            pytest.skip("this needs the right to mount a small disk: run it as root, on Linux")
        scenario = [sys.executable, "-m", "tests.system.full_disk", dialect]

        done = subprocess.run([*on_a_small_disk, *scenario], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
