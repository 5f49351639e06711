#!/usr/bin/env python3
"""Measure what `stallprof run` adds to a serial command's CPU time.

Two plain copies and one profiled copy are pinned to one core and released together, so that all
three meet the same noise. The launcher's CPU time counts. The two plain copies are the control.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from corun import Copy, Estimate, cpu_seconds_together

DEFAULT_STALLPROF = Path(__file__).resolve().parent.parent / "build/bin/stallprof"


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
            copies = [Copy(args.command, Path.cwd())] * 2
            # No place in the queue is favoured.
            copies.insert(turn % 3, Copy(prefix + args.command, Path.cwd(), shows_output=turn == 0))
            seconds = cpu_seconds_together(copies, max(os.sched_getaffinity(0)))
        profiled = seconds.pop(turn % 3)
        overheads.append(100 * (profiled / statistics.mean(seconds) - 1))
        controls.append(100 * (seconds[0] / seconds[1] - 1))
    print(f"overhead {Estimate.of(overheads):.2f}%; control {Estimate.of(controls):.2f}%",
          file=sys.stderr)


if __name__ == "__main__":
    main()
