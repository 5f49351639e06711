"""What the parts of the benchmark suite share: the build, scratch space and the verdicts."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workloads import ENVIRONMENT

ROOT = Path(__file__).resolve().parent.parent


def gperftools(profile: Path, hertz: int = 100) -> dict[str, str]:
    return {"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": str(profile),
            "CPUPROFILE_FREQUENCY": str(hertz)}


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float


def timed(command: list[str], environment: dict[str, str] | None = None) -> Usage:
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    variables = os.environ | ENVIRONMENT | (environment or {})
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, variables, file_actions=quiet),
                                0)
    if status != 0:
        raise SystemExit(f"`{' '.join(command)}` failed.")
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime)


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True,
                          check=True).stdout


@dataclass
class Suite:
    build: Path
    scratch: Path
    verdicts: list[tuple[str, str, str, str]] = field(default_factory=list)

    @property
    def stallprof(self) -> str:
        return str(self.build / "bin/stallprof")

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def prefix(self, run: Path, *options: str) -> list[str]:
        return [self.stallprof, "run", "-q", "-o", str(run), *options, "--"]

    def report(self, run: Path, view: str = "summary") -> Any:
        return json.loads(output_of(self.stallprof, "report", run, "--view", view, "--format",
                                    "json"))

    def judge(self, measure: str, figure: str, target: str, is_met: bool | None) -> None:
        """None is for a figure that was not resolved."""
        word = {True: "met", False: "MISSED", None: "UNRESOLVED"}[is_met]
        self.verdicts.append((measure, figure, target, word))


def print_table(title: str, rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    print(f"\n{title}")
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
