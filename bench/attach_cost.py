#!/usr/bin/env python3
"""Measure what `stallprof attach` costs, and compare its profile with that of `stallprof run`.

Two plain copies and an attached one share a core. The collector is no child that they wait for, so
its time is apart, as the profile states it. The comparison is of one more copy under `run`.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from corun import Copy, Estimate, cpu_seconds_together
from workloads import ENVIRONMENT, WORKLOADS, Workload

DEFAULT_STALLPROF = Path(__file__).resolve().parent.parent / "build/bin/stallprof"
PLAIN = ["sh", "-c", 'sleep 1; exec "$@"', "sh"]
ATTACHED = ["sh", "-c", '("$0" attach $$ -q -o run &); sleep 1; exec "$@"']


def functions(stallprof: str, directory: Path) -> Any:
    while True:
        view = json.loads(subprocess.check_output(
            [stallprof, "report", "run", "--view", "functions", "--format", "json"], cwd=directory))
        if not any("still running" in note for note in view["notes"]):
            return view
        time.sleep(0.2)


def one_round(workload: Workload, prefixes: list[list[str]],
              scratch: Path) -> tuple[list[float], list[Path]]:
    directories = [Path(tempfile.mkdtemp(dir=scratch)) for _ in prefixes]
    for directory in directories:
        workload.prepare(directory)
    copies = [Copy(prefix + workload.command, directory, ENVIRONMENT | workload.environment)
              for prefix, directory in zip(prefixes, directories)]
    return cpu_seconds_together(copies, max(os.sched_getaffinity(0))), directories


def measure(stallprof: str, workload: Workload, rounds: int, scratch: Path) -> str:
    costs, controls, views = [], [], []
    for turn in range(rounds):
        prefixes = [PLAIN, PLAIN]
        prefixes.insert(turn % 3, [*ATTACHED, stallprof])
        if turn == 0:
            prefixes.append([*PLAIN, stallprof, "run", "-q", "-o", "run", "-e", "time@f250"])
        seconds, directories = one_round(workload, prefixes, scratch)
        attached = seconds.pop(turn % 3)
        costs.append(100 * (attached / statistics.mean(seconds[:2]) - 1))
        controls.append(100 * (seconds[0] / seconds[1] - 1))
        views.append(functions(stallprof, directories[turn % 3]))
        if turn == 0:
            top = functions(stallprof, directories[3])["rows"][:5]

    def mean(key: str) -> float:
        return 100 * statistics.mean(float(view["run"][key]) for view in views)

    def share(name: str) -> float:
        return sum(float(row["self"]) for view in views for row in view["rows"]
                   if row["name"] == name) / rounds

    gap = 100 * max(abs(share(row["name"]) - row["self"]) for row in top)
    return (f"{workload.name}: target {Estimate.of(costs):.1f}%, control "
            f"{Estimate.of(controls):.1f}%, collector {mean('overhead'):.2f}%, complete "
            f"{mean('complete_stacks'):.1f}%, top five functions within {gap:.1f} points")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stallprof", default=str(DEFAULT_STALLPROF))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    args = parser.parse_args()
    for workload in WORKLOADS:
        if workload.name in (args.names or [workload.name]):
            with tempfile.TemporaryDirectory() as scratch:
                print(measure(os.path.abspath(args.stallprof), workload, args.rounds,
                              Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
