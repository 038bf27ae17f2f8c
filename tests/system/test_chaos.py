"""Short fault runs. `make chaos` is the long one."""

import os

from tests.system.chaos.run import ALONE, run
from tests.system.chaos.sabotage import GUARDS

KILLS = ["kill_server", "kill_both_servers", "kill_server"]
OTHERS = ["cut_after_commit", "crash_postgresql", "cut_before_commit", "freeze_server"]
WHILE_ALONE = [name + ALONE for name in ("cut_after_commit", "cut_before_commit", "kill_server")]


def test_every_promise_holds_under_faults_on_postgresql(postgres, tmp_path):
    faults = KILLS[:2] + OTHERS + WHILE_ALONE
    faults += [] if os.environ.get("FOUREYES_TEST_KAFKA") else ["stop_broker"]

    report = run(tmp_path, seed=1, faults=faults)

    assert report.violations == {}
    assert report.history.statuses[503] and report.history.statuses["no answer"]
    assert report.history.denials and report.history.rejected


def test_killing_servers_on_sqlite_loses_nothing_and_grants_nothing_twice(tmp_path):
    report = run(tmp_path, seed=2, faults=KILLS, dialect="sqlite")

    assert report.violations == {}
    assert report.history.statuses["no answer"]


def test_the_checker_notices_each_broken_guard(postgres, tmp_path):
    report = run(tmp_path, seed=3, faults=[], broken=list(GUARDS))

    assert report.violations.keys() >= {
        "acknowledged but lost",
        "granted twice",
        "granted without approval",
        "limit exceeded",
        "not on Kafka",
        "verify failed",
    }
