"""What wrapping and tracing add to MPI calls, and the matrix beside Open MPI's own monitoring."""

import json
import os
import re
import shutil
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from suite import ROOT, Suite, output_of, print_table
from workloads import ENVIRONMENT, INPUTS

LAUNCHERS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"],
    "mpich": ["mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost",
              "127.0.0.1", "-bind-to", "core"],
}
LOOPBACK = {"UCX_TLS": "self,posix,sysv", "HWLOC_COMPONENTS": "-gl,-opencl"}
RUNS = 5


def launch(mpi: str, ranks: int, command: list[str], directory: Path, **variables: str) -> str:
    return subprocess.run([*LAUNCHERS[mpi], "-n", str(ranks), *command], cwd=directory, text=True,
                          env=os.environ | ENVIRONMENT | LOOPBACK | variables, check=True,
                          stdout=subprocess.PIPE).stdout


def medians(suite: Suite, mpi: str, ranks: int, program: Path,
            *options: str) -> dict[str, tuple[float, float]]:
    """Of the bare and the wrapped time in the run whose ratio of the two is the median."""
    runs = defaultdict(list)
    for _ in range(RUNS):
        run = suite.new_directory()
        for line in launch(mpi, ranks, [*suite.prefix(run, *options), str(program)],
                           suite.scratch).splitlines():
            row = json.loads(line)
            runs[row["name"]].append((row["wrapped"] / row["bare"], row["bare"], row["wrapped"]))
    return {name: statistics.median_low(times)[1:] for name, times in runs.items()}


def calls(suite: Suite) -> None:
    rows = [["", "", "", "bare", "wrapped", "ratio"]]
    for mpi in LAUNCHERS:
        program = suite.scratch / f"mpi_cost-{mpi}"
        output_of(f"mpicc.{mpi}", "-O2", ROOT / "bench/mpi_cost.c", "-o", program)
        for mode, most in ("counted", 2), ("traced", 4):
            options = ["--trace"] if mode == "traced" else []
            times = medians(suite, mpi, 1, program, *options)
            clocks = times.pop("two clocks")[0]
            added = {name: (wrapped - bare) / clocks for name, (bare, wrapped) in times.items()}
            rows.append([mpi, mode, "two clocks", f"{clocks:.0f}", "", ""])
            rows += [[mpi, mode, name, f"{bare:.0f}", f"{wrapped:.0f}", f"adds {added[name]:.2f}"]
                     for name, (bare, wrapped) in times.items()]
            worst = max(added.values())
            suite.judge(f"a {mode} call of {mpi}", f"adds {worst:.2f} of two clock readings",
                        f"at most {most}", worst <= most)
            bare, wrapped = medians(suite, mpi, 2, program, *options)["ping-pong"]
            rows.append([mpi, mode, "ping-pong, one way", f"{bare:.0f}", f"{wrapped:.0f}",
                         f"{wrapped / bare:.2f}"])
            if not options:
                suite.judge(f"a ping-pong of {mpi}", f"{wrapped / bare:.2f} of the bare one",
                            "at most 1.3", wrapped <= 1.3 * bare)
    print_table("MPI calls, ns", rows)


def against_monitoring(suite: Suite) -> None:
    directory = suite.new_directory()
    shutil.copy(INPUTS / "hpccinf.txt", directory)
    launch("openmpi", 2, [*suite.prefix(directory / "run"), "hpcc"], directory,
           OMPI_MCA_pml="ob1,monitoring", OMPI_MCA_pml_monitoring_enable="2",
           OMPI_MCA_pml_monitoring_enable_output="3", OMPI_MCA_pml_monitoring_filename="seen")
    theirs = {(int(sender), int(receiver)): (int(count), int(size))
              for path in directory.glob("seen.*.prof")
              for sender, receiver, size, count in re.findall(
                  r"^E\t(\d+)\t(\d+)\t(\d+) bytes\t(\d+) msgs", path.read_text(), re.MULTILINE)}
    ours = {(row["from_rank"], row["to_rank"]): (row["count"], row["bytes"])
            for row in suite.report(directory / "run", "matrix")["rows"]}
    print_table("Messages and bytes of HPC Challenge", [
        ["ranks", "stallprof", "Open MPI"],
        *([f"{pair}", f"{ours.get(pair)}", f"{theirs.get(pair)}"] for pair in ours | theirs)])
    suite.judge("the matrix of hpcc", "see above", "equal", bool(ours) and ours == theirs)
