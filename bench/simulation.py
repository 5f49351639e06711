"""`stallprof simulate` beside Cachegrind: its misses, its time and its memory."""

import re
import subprocess
import time
from pathlib import Path

from suite import ROOT, Suite, print_table, timed
from workloads import WORKLOADS

MACHINE = '[L1]\nsize = "32KiB"\nways = 8\n[L2]\nsize = "8MiB"\nways = 16\n'
CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--I1=32768,8,64",
              "--D1=32768,8,64", "--LL=8388608,16,64", "--cachegrind-out-file=/dev/null"]
KERNELS = ("column_walk", "hot_field", "row_pointers")


def build(suite: Suite, source: str) -> str:
    program = suite.scratch / Path(source).stem
    subprocess.run(["cc", "-O2", "-g", ROOT / "tests" / source, "-o", program], check=True)
    return str(program)


def prefix(suite: Suite, run: Path) -> list[str]:
    machine = suite.scratch / "machine.toml"
    machine.write_text(MACHINE)
    return [suite.stallprof, "simulate", "-q", "-o", str(run), "--machine", str(machine), "--"]


def compare(suite: Suite, name: str, command: list[str]) -> list[str]:
    run, log = suite.new_directory(), suite.scratch / "cachegrind.log"
    theirs = timed([*CACHEGRIND, f"--log-file={log}", *command])
    ours = timed([*prefix(suite, run), *command])
    building = timed([suite.stallprof, "report", str(run)])
    counts = {row["name"]: row["value"] for row in suite.report(run)["rows"]}
    errors = []
    for key, label in (("l1_misses", "D1 +misses"), ("l2_misses", "LLd misses")):
        found = re.findall(label + r": +(\d+)", log.read_text().replace(",", ""))
        errors.append(counts[key] / int(found[0]) - 1)
    ratio = (ours.wall_seconds + building.wall_seconds) / theirs.wall_seconds
    worst = max(errors, key=abs)
    suite.judge(f"{name}: misses against Cachegrind's", f"{worst:+.3%}", "1%", abs(worst) <= 0.01)
    suite.judge(f"{name}: time against Cachegrind's", f"{ratio:.2f}x", "1.5x", ratio <= 1.5)
    return [name, *(f"{error:+.3%}" for error in errors), f"{theirs.wall_seconds:.1f} s",
            f"{ratio:.2f}x",
            f"{(ours.cpu_seconds + building.cpu_seconds) / theirs.cpu_seconds:.2f}x"]


def resident_megabytes(pid: int) -> float:
    """With its descendants, and 0 if it has ended."""
    try:
        found = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, found)) / 1000 + sum(resident_megabytes(int(child)) for child in children)


def peak_megabytes(suite: Suite, command: list[str]) -> float:
    process = subprocess.Popen([*prefix(suite, suite.new_directory()), *command],
                               stdout=subprocess.DEVNULL)
    readings = []
    while process.poll() is None:
        readings.append(resident_megabytes(process.pid))
        time.sleep(0.05)
    return max(readings)


def against_cachegrind(suite: Suite) -> None:
    programs = {name: [build(suite, f"kernels/{name}.c")] for name in KERNELS}
    programs |= {work.name: work.command for work in WORKLOADS if work.name == "sqlite"}
    print_table("Simulation, against Cachegrind",
                [["program", "L1 misses", "last level", "Cachegrind", "time", "CPU time"],
                 *(compare(suite, name, command) for name, command in programs.items())])
    churn = build(suite, "../bench/inputs/steady_heap.c")
    short, long = (peak_megabytes(suite, [churn, str(turns)]) for turns in (3_000_000, 30_000_000))
    suite.judge("simulation's memory, in a run ten times as long", f"{short:.0f} to {long:.0f} MB",
                "flat", long < 1.05 * short)
