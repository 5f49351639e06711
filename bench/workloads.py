"""The serial programs that the benchmarks run. Each takes 3 to 5 s of CPU time."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

INPUTS = Path(__file__).resolve().parent / "inputs"

# One thread unless a workload asks for more, and Open MPI stays on this host.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DEBUGINFOD_URLS": "",
    "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_ess_singleton_isolated": "1",
}


@dataclass(frozen=True)
class Workload:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # Fills the directory in which one copy runs.
    prepare: Callable[[Path], object] = lambda directory: None


def write_log_lines(directory: Path) -> None:
    state, lines = 1, []
    for step in range(160000):
        state = state * 16807 % 2147483647
        lines.append(f"step {step} node{state % 211:03d} load={state % 99991}\n")
    (directory / "data").write_text("".join(lines))


WORKLOADS = [
    Workload("lammps", ["lmp", "-in", f"{INPUTS}/melt.lmp", "-var", "steps", "180", "-log", "out",
                        "-screen", "none"]),
    Workload("mopac", ["mopac", "water.mop"],
             prepare=lambda directory: shutil.copy(INPUTS / "water.mop", directory)),
    Workload("gxx", ["g++", "-std=c++17", "-O2", "-c", f"{INPUTS}/templates.cpp", "-o", "out.o"]),
    Workload("python", ["/usr/bin/python3", f"{INPUTS}/churn.py"],
             {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}),
    Workload("xz", ["xz", "-k", "-6", "-T2", "--block-size=1200KiB", "data"],
             prepare=write_log_lines),
    Workload("sqlite", ["sqlite3", ":memory:", f".read '{INPUTS}/orders.sql'"]),
]
