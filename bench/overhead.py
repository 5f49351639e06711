#!/usr/bin/env python3
"""Measure what `stallprof run` adds to a serial command's CPU time.

Two plain copies and one profiled copy are pinned to one core and released together, so that all
three meet the same noise. The launcher's CPU time counts. The two plain copies are the control.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

DEFAULT_STALLPROF = Path(__file__).resolve().parent.parent / "build/bin/stallprof"


def cpu_seconds_together(commands: list[list[str]], show_output: bool) -> list[float]:
    """Run the commands at once on one core. Only the first one's output can be shown."""
    core = max(os.sched_getaffinity(0))
    gate, release = os.pipe()
    children = [
        subprocess.Popen(
            ["taskset", "-c", str(core), "sh", "-c", 'read -r _; exec "$@"', "sh", *command],
            stdin=gate,
            stdout=None if show_output and index == 0 else subprocess.DEVNULL,
        )
        for index, command in enumerate(commands)
    ]
    os.close(gate)
    os.close(release)
    seconds = []
    for child in children:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            sys.exit(f"overhead.py: a copy ended with status {child.returncode}")
        seconds.append(usage.ru_utime + usage.ru_stime)
    return seconds


def describe(percents: list[float]) -> str:
    return (
        f"median {statistics.median(percents):+.2f}% "
        f"(from {min(percents):+.2f} to {max(percents):+.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stallprof", default=str(DEFAULT_STALLPROF))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--run-args", type=shlex.split, default=[], help="as --run-args='-e ...'")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if not args.command:
        parser.error("name a command")

    overheads, controls = [], []
    for turn in range(args.rounds):
        with tempfile.TemporaryDirectory() as directory:
            prefix = [args.stallprof, "run", "-q", "-o", directory, *args.run_args, "--"]
            commands = [args.command, args.command]
            commands.insert(turn % 3, prefix + args.command)  # No place in the queue is favoured.
            seconds = cpu_seconds_together(commands, show_output=turn == 0)
        profiled = seconds.pop(turn % 3)
        overheads.append(100 * (profiled / statistics.mean(seconds) - 1))
        controls.append(100 * (seconds[0] / seconds[1] - 1))
    print(f"overhead {describe(overheads)}; control {describe(controls)}", file=sys.stderr)


if __name__ == "__main__":
    main()
