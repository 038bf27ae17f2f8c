"""Fixtures for every suite. `site` and `tenant` run a test once on each database."""

import ipaddress
import os
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from foureyes.service.installation.rebuild import rebuild
from tests.support.desk import Desk, derived_tables
from tests.support.postgres import HOW_TO_GET_IT, Postgres, binaries
from tests.support.probes import METRICS_TOKEN
from tests.support.shop import Shop
from tests.support.site import Site
from tests.support.story import Story

pytest_plugins = ["tests.support.quick"]

SHARED = Path(__file__).parents[2] / "shared"


def missing(reason):
    """Skip for want of a program, unless this is CI, which must install it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """Other people's recordings and test vectors, kept beside the repository."""
    if not SHARED.is_dir():
        pytest.skip("the recordings and test vectors are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def postgres():
    if binaries() is None:
        missing(HOW_TO_GET_IT)
    server = Postgres("max_connections=300")
    yield server
    server.close()


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def dialect(request):
    return request.param


@pytest.fixture(scope="session")
def new_site(request, tmp_path_factory):
    """Makes an empty installation on a database. The caller closes it."""

    def make(dialect):
        url = request.getfixturevalue("postgres").create_database() if dialect != "sqlite" else None
        return Site(tmp_path_factory.mktemp("home"), url)

    return make


@pytest.fixture
def site(new_site, dialect):
    """An empty installation of the test's own, with no policy and no server yet."""
    site = new_site(dialect)
    yield site
    site.close()


@pytest.fixture(scope="session")
def running_site(new_site, not_quick):
    """Gives the one installation on a database whose server all tests share."""
    sites = {}

    def get(dialect):
        if dialect not in sites:
            sites[dialect] = new_site(dialect)
            sites[dialect].serve()
        return sites[dialect]

    yield get
    for site in sites.values():
        site.close()


def _new_tenant(site):
    tenant = site.for_tenant(f"t{uuid.uuid4().hex[:12]}")
    tenant.apply()
    return tenant


@pytest.fixture
def tenant(running_site, dialect):
    """A new tenant with the standard policy, on the shared server. Far quicker than `site`."""
    return _new_tenant(running_site(dialect))


@pytest.fixture
def sqlite_tenant(running_site):
    """As `tenant`, for tests to which the database makes no difference."""
    return _new_tenant(running_site("sqlite"))


@pytest.fixture
def certificate(tmp_path):
    """The name of one file with a key and its self-signed certificate for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (path := tmp_path / "server.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain) + signed.public_bytes(pem)
    )
    return str(path)


@pytest.fixture(scope="session")
def quiet_site(new_site):
    """Gives the one installation on a database that has no server, and that tests may damage."""
    sites = {}

    def get(dialect):
        if dialect not in sites:
            sites[dialect] = new_site(dialect)
        return sites[dialect]

    yield get
    for site in sites.values():
        site.close()


def _story_on(site):
    offset = site.clock.offset
    yield Story(site.for_tenant(f"t{uuid.uuid4().hex[:12]}")).tell()
    site.clock.offset = offset


@pytest.fixture
def story(quiet_site, dialect):
    """A new tenant with a short log: a note, two reads, a refund that two approved, and a wait."""
    yield from _story_on(quiet_site(dialect))


@pytest.fixture
def sqlite_story(quiet_site):
    yield from _story_on(quiet_site("sqlite"))


def _shop(site):
    shop = Shop(site.for_tenant(f"t{uuid.uuid4().hex[:12]}"))
    shop.apply()
    return shop


@pytest.fixture
def shop(quiet_site):
    return _shop(quiet_site("sqlite"))


@pytest.fixture
def any_shop(quiet_site, dialect):
    """As `shop`, once on each database."""
    return _shop(quiet_site(dialect))


@pytest.fixture
def sqlite_site(new_site):
    site = new_site("sqlite")
    yield site
    site.close()


@pytest.fixture
def postgresql_site(new_site):
    site = new_site("postgresql")
    yield site
    site.close()


@pytest.fixture(scope="session")
def two_servers(new_site, not_quick):
    site = new_site("postgresql")
    for _ in range(2):
        site.serve(FOUREYES_METRICS_TOKEN=METRICS_TOKEN)
    yield site
    site.close()


@pytest.fixture
def new_tenant(two_servers):
    """Makes a tenant with the standard policy, on two servers that share one PostgreSQL."""

    def make():
        tenant = two_servers.for_tenant(f"t{uuid.uuid4().hex[:12]}")
        tenant.apply()
        return tenant

    return make


@pytest.fixture(scope="session")
def serverless_site(new_site, dialect):
    site = new_site(dialect)
    yield site
    site.close()


@pytest.fixture
def desk(serverless_site):
    """A new tenant with no sweeper. Whatever a test does to it, a rebuild must reproduce."""
    site = serverless_site.for_tenant(f"t{uuid.uuid4().hex[:12]}")
    site.apply()
    yield Desk(site)
    live = derived_tables(site)
    rebuild(site.service, site.tenant)
    assert derived_tables(site) == live
