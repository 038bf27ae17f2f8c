"""Run two servers under faults, then check the clients' history. Exits 1 if a promise broke."""

import argparse
import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.support.postgres import HOW_TO_GET_IT, binaries
from tests.system.chaos.run import run
from tests.system.chaos.sabotage import GUARDS

parser = argparse.ArgumentParser("python -m tests.system.chaos", description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
parser.add_argument(
    "--break",
    dest="broken",
    action="append",
    default=[],
    choices=list(GUARDS),
    help="take a guard out of the servers, to see the checker fail",
)
options = parser.parse_args()
if options.database == "postgresql" and binaries() is None:
    sys.exit(HOW_TO_GET_IT)

home, started = Path(tempfile.mkdtemp(prefix="foureyes-chaos-")), time.monotonic()
print(f"Seed {options.seed}. The servers' logs are in {home}.", flush=True)
report = run(
    home,
    seed=options.seed,
    faults=options.faults,
    dialect=options.database,
    broken=options.broken,
    progress=lambda done, fault: print(f"{done:4}/{options.faults} {fault}", flush=True),
)
history = report.history
print(f"\n{report.faults.total()} faults in {time.monotonic() - started:.0f} s")
for fault, count in report.faults.most_common():
    print(f"{count:6} {fault}")
print(f"{report.events:,} events, {len(history.acknowledged):,} of them acknowledged to a client")
print(f"{len(history.payments):,} payments, {history.denials:,} denials by the limit")
print("Answers:", ", ".join(f"{status}: {n:,}" for status, n in history.statuses.most_common()))
for promise, cases in report.violations.items():
    print(f"BROKEN, {promise}: {len(cases)}, such as {cases[:3]}")
if report.violations:
    sys.exit(1)
print("Every promise held.")
shutil.rmtree(home)
