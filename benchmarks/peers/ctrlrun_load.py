"""CTRLRun: one protected function. On SQLite it does not sync each commit."""

import ctrlrun
from ctrlrun.postgres import PostgresStateStore
from ctrlrun.state import SQLiteStateStore

from benchmarks.driving import Run, Values, expect, fresh_id, options, values

POLICY = """
schema: ctrlrun.policy/v2
actions:
  bench.automatic: {effect: "automatic:{key}", decision: allow}
  bench.approved: {effect: "approved:{key}", decision: approve}
"""

given = options()
store = (PostgresStateStore if "://" in given.target else SQLiteStateStore)(given.target)
control = ctrlrun.Control(ctrlrun.Policy.from_yaml(POLICY), store)


@ctrlrun.protect(f"bench.{given.work}", control=control)
def tool(key: str, arguments: Values) -> Values:
    return values()


def step() -> None:
    key, arguments = fresh_id(), values()
    with ctrlrun.context(agent="bench"):
        try:
            expect(tool(key, arguments), "no result")
        except ctrlrun.ApprovalRequired as pending:
            store.grant_approval(pending.request_id, "reviewer")
            with ctrlrun.with_approval(pending.request_id):
                expect(tool(key, arguments), "no result")


Run(given).threads(step)
