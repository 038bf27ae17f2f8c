import uuid

import pytest

from foureyes.service.rebuild import rebuild
from tests.support.desk import Desk, derived_tables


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
