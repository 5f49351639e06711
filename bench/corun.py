"""Compares the CPU time of commands that meet the same noise: on one core, released together."""

import math
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

# Student's t at 97.5%, by degrees of freedom from 1.
T_FACTORS = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14]


@dataclass(frozen=True)
class Copy:
    command: list[str]
    directory: Path
    environment: dict[str, str] = field(default_factory=dict)
    shows_output: bool = False


def cpu_seconds_together(copies: list[Copy], core: int) -> list[float]:
    """Each figure includes the descendants that the command waited for, and no time before it."""
    # The shell gets the environment only as it execs, or it would load the peers' libraries.
    gated = 'read -r _; exec env "$@"'
    gate, release = os.pipe()
    children = [
        subprocess.Popen(
            ["taskset", "-c", str(core), "sh", "-c", gated, "sh",
             *(f"{name}={value}" for name, value in copy.environment.items()), *copy.command],
            stdin=gate, cwd=copy.directory,
            stdout=None if copy.shows_output else subprocess.DEVNULL,
            stderr=None if copy.shows_output else subprocess.DEVNULL)
        for copy in copies
    ]
    os.close(gate)
    os.close(release)
    seconds = []
    for child in children:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        seconds.append(usage.ru_utime + usage.ru_stime)
    for copy, child in zip(copies, children):
        if child.returncode != 0:
            sys.exit(f"`{' '.join(copy.command)}` ended with status {child.returncode}.")
    return seconds


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float  # Half of a 95% interval; infinite for one value.

    @staticmethod
    def of(values: list[float]) -> "Estimate":
        freedom = len(values) - 1
        if freedom == 0:
            return Estimate(values[0], math.inf)
        factor = T_FACTORS[freedom - 1] if freedom <= len(T_FACTORS) else 1.96 + 2.5 / freedom
        return Estimate(statistics.mean(values),
                        factor * statistics.stdev(values) / math.sqrt(len(values)))

    def __format__(self, precision: str) -> str:
        mean = format(self.mean, precision)
        return mean if math.isinf(self.error) else f"{mean} ± {format(self.error, precision)}"
