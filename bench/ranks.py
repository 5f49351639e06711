#!/usr/bin/env python3
"""Time the build of a profile of many synthetic ranks, and the reports on it.

The ranks are drawn from one real run of COMMAND, by default a small LAMMPS melt. The build is
compared with that of a tenth of the ranks. The full size needs about 4 GB under $TMPDIR.
"""

import argparse
import contextlib
import os
import pty
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
VIEWS = ("summary functions lines loops accesses tree callers data fields heap growth sharing "
         "placement threads metrics regions").split()
MELT = """units lj
lattice fcc 0.8442
region box block 0 18 0 18 0 18
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 10 delay 0 check no
fix 1 all nve
thermo 20
run 300
"""


@dataclass
class Usage:
    wall: float
    cpu: float
    peak_bytes: int
    shown: bytes


def measure(*command: object) -> Usage:
    """Run a command with a terminal for its standard error."""
    screen, terminal = pty.openpty()
    start = time.monotonic()
    child = subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.DEVNULL, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while part := os.read(screen, 4096):
            shown += part
    _, status, usage = os.wait4(child.pid, 0)
    wall = time.monotonic() - start
    os.close(screen)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        sys.exit(f"ranks.py: {child.args!r} failed: {shown.decode(errors='replace')}")
    return Usage(wall, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss, shown)


def verdict(text: str, passes: bool) -> bool:
    print(f"{'pass' if passes else 'MISS'}  {text}", flush=True)
    return passes


def build_profile(arguments: argparse.Namespace, scratch: Path, ranks: int) -> Usage:
    run = scratch / "synthetic"
    shutil.rmtree(run, ignore_errors=True)
    measure(arguments.build / "bench/generate_ranks", scratch / "real", run, ranks,
            arguments.samples)
    recorded = sum(file.stat().st_size for file in run.iterdir())
    usage = measure(arguments.build / "bin/stallprof", "report", run)
    print(f"{ranks} ranks of {arguments.samples} samples: {usage.wall:.1f} s, {usage.cpu:.1f} s of "
          f"CPU, {usage.peak_bytes / 1e6:.0f} MB of memory; {recorded / 1e6:.0f} MB recorded, "
          f"profile.db {(run / 'profile.db').stat().st_size / 1e6:.0f} MB", flush=True)
    return usage


def judge_build(small: Usage, large: Usage) -> bool:
    ratio = large.wall / small.wall
    cores = large.cpu / large.wall
    return all([
        verdict(f"ten times the ranks take {ratio:.1f} times as long (at most 12), and "
                f"{large.cpu / small.cpu:.1f} times the CPU time", ratio <= 12),
        verdict(f"memory {large.peak_bytes / 1e9:.2f} GB (under 2)", large.peak_bytes < 2e9),
        verdict(f"{cores:.2f} cores were busy (at least 1.5)", cores >= 1.5),
        verdict("a progress bar was shown", b"%" in large.shown or large.wall < 1.5)])


def judge_reports(stallprof: Path, run: Path, ranks: int) -> bool:
    questions = [["--view", view] for view in VIEWS] + [["--rank", str(ranks // 2)]]
    usages = {" ".join(words): measure(stallprof, "report", run, *words) for words in questions}
    for question, usage in usages.items():
        print(f"      {question:18} {usage.wall:5.2f} s, {usage.cpu:5.2f} s of CPU")
    scan = measure(stallprof, "report", run, "--view", "functions", "--from", "0")
    print(f"      a scan of all samples (--from 0): {scan.wall:.1f} s, {scan.cpu:.1f} s of CPU")
    slowest = max(usage.wall for usage in usages.values())
    return verdict(f"the slowest report takes {slowest:.2f} s (about 1)", slowest <= 1.25)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=10_000, help="of each rank")
    parser.add_argument("--build", type=Path, default=BUILD,
                        help="with the targets stallprof and generate_ranks")
    parser.add_argument("command", nargs="*", metavar="COMMAND")
    arguments = parser.parse_args()
    if arguments.ranks < 10:
        parser.error("--ranks must be at least 10")
    stallprof = arguments.build / "bin/stallprof"
    with tempfile.TemporaryDirectory(prefix="stallprof-ranks-") as name:
        scratch = Path(name)
        (scratch / "melt").write_text(MELT)
        os.environ.update(OMP_NUM_THREADS="1", OMPI_MCA_ess_singleton_isolated="1",
                          OMPI_MCA_pml="ob1", OMPI_MCA_btl="self", OMPI_MCA_oob_tcp_if_include="lo")
        command = arguments.command or ["lmp", "-in", scratch / "melt", "-log", "none"]
        measure(stallprof, "run", "-q", "-e", "time@f4000", "-o", scratch / "real", "--", *command)
        small = build_profile(arguments, scratch, arguments.ranks // 10)
        large = build_profile(arguments, scratch, arguments.ranks)
        built = judge_build(small, large)
        answered = judge_reports(stallprof, scratch / "synthetic", arguments.ranks)
        return 0 if built and answered else 1


if __name__ == "__main__":
    sys.exit(main())
