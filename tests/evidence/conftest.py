import pytest

from tests.evidence.story import Story


@pytest.fixture
def story(site):
    """An installation with no server, and a log in which each kind of thing has happened."""
    return Story(site).tell()
