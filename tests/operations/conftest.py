import uuid

import pytest

from tests.operations.probes import METRICS_TOKEN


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
def two_servers(new_site):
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
