"""Runs each workload under stallprof, perf, gperftools and heaptrack, and compares them."""

import os
import queue
import random
import shutil
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from corun import Copy, Estimate, cpu_seconds_together
from suite import Suite, gperftools, output_of, print_table, timed
from workloads import ENVIRONMENT, Workload

RESOLUTION = 0.3  # Points.
FEWEST_ROUNDS = 5
PEERS = ["perf", "gperftools"]


@dataclass
class Result:
    workload: Workload
    hertz: int = 100  # What stallprof's defaults came to, and so what the peers are given.
    percents: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def overhead(self, tool: str) -> Estimate:
        return Estimate.of(self.percents[tool])

    def is_resolved(self, tool: str) -> bool:
        return len(self.percents[tool]) >= FEWEST_ROUNDS and self.overhead(tool).error <= RESOLUTION

    def is_apart(self, peer: str) -> bool:
        """Whether the peer's interval and stallprof's do not overlap."""
        if len(self.percents[peer]) < 3:
            return False
        ours, theirs = self.overhead("stallprof"), self.overhead(peer)
        return abs(theirs.mean - ours.mean) > theirs.error + ours.error


def copy_under(tool: str, suite: Suite, result: Result) -> Copy:
    directory = suite.new_directory()
    result.workload.prepare(directory)
    prefix = {
        "stallprof": suite.prefix(directory / "run"),
        "perf": ["perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F",
                 str(result.hertz), "--call-graph", "dwarf", "-o", "perf.data", "--"],
        "heaptrack": ["heaptrack", "-o", "heap"],
    }.get(tool, [])
    environment = ENVIRONMENT | result.workload.environment
    if tool == "gperftools":
        environment |= gperftools(directory / "gperf", result.hertz)
    return Copy(prefix + result.workload.command, directory, environment)


def run_round(suite: Suite, result: Result, tools: list[str], core: int) -> None:
    names = ["plain", "control", *tools]
    random.shuffle(names)  # No place in the queue is favoured.
    copies = [copy_under(name, suite, result) for name in names]
    seconds = dict(zip(names, cpu_seconds_together(copies, core)))
    plain = (seconds["plain"] + seconds["control"]) / 2
    result.percents["control"].append(100 * (seconds["control"] / seconds["plain"] - 1))
    for name, copy in zip(names, copies):
        if name in tools:
            result.percents[name].append(100 * (seconds[name] / plain - 1))
        if name == "stallprof":
            run = suite.report(copy.directory / "run")["run"]
            result.percents["stated"].append(100 * run["overhead"])
            result.hertz = round(run["samples"] / seconds[name])
        shutil.rmtree(copy.directory)


def measure(suite: Suite, workload: Workload, most_rounds: int,
            cores: "queue.Queue[int]") -> Result:
    result = Result(workload)
    core = cores.get()
    # It adds many times the resolution, and would slow every other round.
    run_round(suite, result, ["stallprof", "heaptrack"], core)
    del result.percents["stallprof"], result.percents["stated"]
    for _ in range(most_rounds):
        peers = [peer for peer in PEERS if not (result.is_resolved(peer) or result.is_apart(peer))]
        if not peers and result.is_resolved("stallprof"):
            break
        run_round(suite, result, ["stallprof", *peers], core)
        print(f"{workload.name}: {result.overhead('stallprof'):.2f}%", file=sys.stderr)
    cores.put(core)
    return result


def judge_overhead(suite: Suite, result: Result) -> list[str]:
    name, ours = result.workload.name, result.overhead("stallprof")
    stated = statistics.mean(result.percents["stated"])
    resolved = result.is_resolved("stallprof")
    limit = 2 if name == "python" else 1
    suite.judge(f"overhead on {name}", f"{ours:.2f}%", f"at most {limit}%",
                ours.mean <= limit if resolved else None)
    for peer in PEERS:
        theirs = result.overhead(peer)
        is_known = result.is_apart(peer) or (resolved and result.is_resolved(peer))
        suite.judge(f"  over that of {peer}", f"{ours.mean / theirs.mean:.2f}", "below 1",
                    ours.mean < theirs.mean if is_known else None)
    suite.judge("  stated, less measured", f"{stated - ours.mean:+.2f} points", "within 0.5",
                abs(stated - ours.mean) <= 0.5 if resolved else None)
    return [name, str(result.hertz), str(len(result.percents["stallprof"])), f"{ours:.2f}",
            f"{stated:.2f}", *(f"{result.overhead(peer):.2f}" for peer in PEERS),
            f"{result.overhead('heaptrack'):.0f}", f"{result.overhead('control'):.2f}"]


def seconds_to_first_screen(suite: Suite, run: Path) -> float:
    (run / "profile.db").unlink(missing_ok=True)
    return timed([suite.stallprof, "report", str(run)]).wall_seconds


def judge_files(suite: Suite, result: Result) -> list[str]:
    name = result.workload.name
    # Alone, since a program that shares its core leaves smaller chunks.
    copies = [copy_under(tool, suite, result) for tool in ("stallprof", "perf")]
    for copy in copies:
        cpu_seconds_together([copy], max(os.sched_getaffinity(0)))
    run, data = copies[0].directory / "run", copies[1].directory / "perf.data"
    recorded = sum(path.stat().st_size for path in run.iterdir() if path.name != "profile.db")
    ours = recorded / suite.report(run)["run"]["samples"]
    samples = output_of("perf", "script", "-i", data, "-F", "tid", "-G").split()
    theirs = data.stat().st_size / len(samples)
    suite.judge(f"bytes per sample on {name}", f"1/{theirs / ours:.0f} of perf's", "at most 1/50",
                ours <= theirs / 50)

    peer = ["perf", "report", "--stdio", "-i", str(data)]
    pairs = [(seconds_to_first_screen(suite, run), timed(peer).wall_seconds) for _ in range(3)]
    our_seconds, their_seconds = (statistics.median(pair[i] for pair in pairs) for i in (0, 1))
    least = 5 if name in ("lammps", "gxx") else 1
    suite.judge(f"first screen on {name}", f"{their_seconds / our_seconds:.1f} times perf's speed",
                f"at least {least}", their_seconds >= least * our_seconds)
    return [name, f"{ours:.0f}", f"{theirs:.0f}", f"{our_seconds:.2f}", f"{their_seconds:.2f}"]


def compare(suite: Suite, workloads: list[Workload], most_rounds: int, jobs: int) -> None:
    cores: "queue.Queue[int]" = queue.Queue()
    for core in sorted(os.sched_getaffinity(0))[-jobs:]:
        cores.put(core)
    with ThreadPoolExecutor(cores.qsize()) as pool:
        results = list(pool.map(lambda each: measure(suite, each, most_rounds, cores), workloads))
    print_table("Overhead, % of CPU time, with each tool's own processes",
                [["", "Hz", "rounds", "stallprof", "stated", *PEERS, "heaptrack", "control"],
                 *(judge_overhead(suite, result) for result in results)])
    print_table("Files, and the time to build the profile and print the first screen",
                [["", "bytes/sample", "perf", "seconds", "perf report"],
                 *(judge_files(suite, result) for result in results)])
