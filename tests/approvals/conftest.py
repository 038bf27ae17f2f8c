import pytest

from tests.support.given import Given


@pytest.fixture
def given():
    """An empty tenant in memory, under the standard policy."""
    return Given()
