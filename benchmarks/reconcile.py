"""CPU time and peak memory of `foureyes reconcile`, by the rows of its statement.

    python -m benchmarks.reconcile 10000 100000

The ledger is empty, so every row is unapproved and is listed.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FOUREYES = [sys.executable, "-m", "foureyes"]
POLICY = Path(__file__).parents[1] / "examples/policy.yaml"
OPTIONS = "--tool refund_order --match id=result.refund_id --compare amount=args.amount --json"


def main(sizes):
    with TemporaryDirectory() as home:
        others = {k: v for k, v in os.environ.items() if not k.startswith("FOUREYES_")}
        quietly = {"env": others | {"FOUREYES_HOME": home}, "stdout": subprocess.DEVNULL}
        subprocess.run([*FOUREYES, "policy", "apply", POLICY], check=True, **quietly)
        for rows in sizes:
            with (path := Path(home, "statement.csv")).open("w", encoding="utf-8") as file:
                file.write("id,amount\n")
                file.writelines(
                    f'`{n * 7919 % rows:029},"¥1,{n % 1000:03}.50"\n' for n in range(rows)
                )
            command = subprocess.Popen([*FOUREYES, "reconcile", path, *OPTIONS.split()], **quietly)
            usage = os.wait4(command.pid, 0)[2]
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print(f"{rows:>9,} rows  {seconds:6.1f} s  {megabytes:5.0f} MiB", flush=True)


if __name__ == "__main__":
    main(map(int, sys.argv[1:] or ["10000", "100000"]))
