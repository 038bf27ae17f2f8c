"""`pytest --quick` runs only the tests that stay inside pytest's own process.

No test is marked. One is skipped at the moment when it, or a fixture of its, would start a process
or open a port, as every server, PostgreSQL and browser does.
"""

import sys

import pytest

_LEAVES_THE_PROCESS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "socket.bind"}
_REASON = "needs a process or a port"


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"skip each test that {_REASON}")


def pytest_collection_finish(session):
    if session.config.getoption("quick"):
        sys.addaudithook(_skip_on_leaving)


@pytest.fixture(scope="session")
def not_quick(pytestconfig):
    """For a fixture that cannot be stopped halfway, or that opens its port outside Python."""
    if pytestconfig.getoption("quick"):
        pytest.skip(_REASON)


def _skip_on_leaving(event, _):
    if event in _LEAVES_THE_PROCESS:
        pytest.skip(_REASON)
