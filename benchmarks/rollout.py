"""Import, simulation and stats as history grows, and what the first two cost a live write.

`python -m benchmarks.rollout`. Commands are timed in CPU seconds, with their start-up taken off.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import stage, workload
from foureyes.service.audit.stats import StatsFilter, stats
from tests.support.site import Site

CALLS_A_CONVERSATION = 5


def write_recording(file: Path, calls: int) -> None:
    with file.open("w") as out:
        for number in range(calls // CALLS_A_CONVERSATION):
            user = f"u{number % 1000}"
            messages: list[object] = [{"role": "user", "content": f"Please see to order {number}."}]
            for step in range(CALLS_A_CONVERSATION):
                arguments = {"order_id": f"{number}", "amount": 80, "note": "x" * 450}
                function = {"name": f"tool_{step}", "arguments": json.dumps(arguments)}
                call = {"id": "c", "function": function, "facts": {"owner": user}}
                messages.append({"role": "assistant", "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": "c", "content": "y" * 500})
            print(json.dumps({"id": number, "on_behalf_of": user, "messages": messages}), file=out)


def start(site: Site, *arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "foureyes", *map(str, arguments)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, env=site.environment(), stdout=quiet, stderr=quiet)


def cost(site: Site, *arguments: object) -> tuple[float, float]:
    """A command's CPU seconds and its peak memory in MiB."""
    _, status, usage = os.wait4(start(site, *arguments).pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def growth(folder: Path, calls: int, new_database: Callable[[], str | None]) -> None:
    policy, recording = folder / "policy.yaml", folder / "recording.jsonl"
    print("| work | calls | calls a CPU second | peak MiB |\n|---|---|---|---|")
    for size in (calls // 10, calls):
        with closing(Site(folder / f"home-{size}", new_database())) as site:
            site.apply(workload.policy())
            write_recording(recording, size)
            start_up, _ = cost(site, "policy", "simulate", policy)
            for work in (("import", recording), ("policy", "simulate", policy)):
                seconds, memory = cost(site, *work)
                print(
                    f"| {work[-2]} | {size:,} | {size / (seconds - start_up):,.0f} | {memory:.0f} |"
                )


def beside_writes(folder: Path, seconds: float, rounds: int, database_url: str | None) -> None:
    recording = folder / "recording.jsonl"
    # Each round imports as another agent, or its notes would be dropped as known.
    with stage.foureyes(database_url, workload.policy().replace("agent:bot", "agent:*")) as site:
        cost(site, "import", recording)
        p99s: dict[str, list[float]] = {"nothing": [], "simulate": [], "import": []}
        for number in range(rounds):
            with site.service.read(site.operator) as reader:
                took = min(timeit.repeat(lambda: stats(reader, StatsFilter()), number=1))
                print(f"stats at {reader.log.head().size:,} events: {took * 1000:.2f} ms")
            for name, work in (
                ("nothing", ()),
                ("simulate", ("policy", "simulate", folder / "policy.yaml")),
                ("import", ("import", recording, "--agent", f"agent-{number}")),
            ):
                other = start(site, *work) if work else None
                time.sleep(1)
                p99s[name].append(stage.load(site, "automatic", 8, seconds)["p99_ms"])
                if other:
                    if other.poll() is not None:
                        raise RuntimeError(f"{name} ended before the load did: raise --calls")
                    other.kill()
                    other.wait()
    print("| beside | a call's p99, ms | ratio |\n|---|---|---|")
    for name, values in p99s.items():
        median = statistics.median(values)
        print(f"| {name} | {median:.1f} | {median / statistics.median(p99s['nothing']):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        postgres = stack.enter_context(stage.postgresql()) if options.postgresql else None
        new_database = postgres.create_database if postgres else lambda: None
        (folder / "policy.yaml").write_text(workload.policy())
        growth(folder, options.calls, new_database)
        beside_writes(folder, options.seconds, options.rounds, new_database())


if __name__ == "__main__":
    main()
