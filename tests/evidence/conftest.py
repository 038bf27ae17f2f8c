import uuid

import pytest

from tests.evidence.story import Story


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
