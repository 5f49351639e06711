"""What a sample, an allocation, a region and a start cost, each beside its floor or its peer."""

import json
import statistics
import subprocess
import time
from collections import defaultdict

from suite import Suite, gperftools, output_of, print_table, timed


def hot_paths(suite: Suite) -> None:
    prefix = suite.prefix(suite.new_directory(), "-e", "time@f100", "-m", "none")
    listing = subprocess.run(
        [*prefix, suite.build / "bench/micro_benchmarks", "--benchmark_format=json",
         "--benchmark_min_time=0.02", "--benchmark_repetitions=101",
         "--benchmark_enable_random_interleaving=true"], capture_output=True, check=True).stdout
    ns = {}
    for row in json.loads(listing)["benchmarks"]:
        if row.get("aggregate_name") == "median":
            ns[row["run_name"]] = 1e9 * row["per_frame"] if "per_frame" in row else row["cpu_time"]
    print_table("Hot paths, ns of CPU time (the walker's for each frame)",
                [[name, f"{ns[name]:.1f}"] for name in sorted(ns)])
    for threads in (1, 2):
        ratio = ns[f"malloc/hooked/threads:{threads}"] / ns[f"malloc/bare/threads:{threads}"]
        suite.judge(f"malloc and free, {threads} at a time", f"{ratio:.2f} of the bare pair",
                    "at most 1.3", ratio <= 1.3)
    ratio = ns["region/pair"] / ns["region/two_clocks"]
    suite.judge("a region", f"{ratio:.2f} of two clock readings", "at most 2.5", ratio <= 2.5)


def one_sample(suite: Suite) -> None:
    tick_seconds = time.clock_getres(6)  # CLOCK_MONOTONIC_COARSE
    rows = [["source", "empty handler", "sampler"]]
    for name, event, samples, seconds in (("the tick timer", "time@f100", 1.0, 40),
                                          ("perf's timer at 4 kHz", "task-clock@f4000",
                                           4000 * tick_seconds, 10)):
        prefix = suite.prefix(suite.new_directory(), "-e", event, "-m", "none")
        gaps = json.loads(output_of(*prefix, suite.build / "bench/sample_cost", seconds))
        empty, ours = ((gaps[key] - gaps["off_ns"]) / samples for key in ("empty_ns", "sampler_ns"))
        rows.append([name, f"{empty / 1000:.1f}", f"{ours / 1000:.1f}"])
        suite.judge(f"a sample from {name}", f"{ours / empty:.2f} of an empty handler",
                    "at most 1.25", ours <= 1.25 * empty)
    print_table("A sample 30 frames deep, µs", rows)


def start_up(suite: Suite) -> None:
    usages = defaultdict(list)
    for _ in range(100):
        directory = suite.new_directory()
        usages["plain"].append(timed(["/bin/true"]))
        usages["stallprof"].append(timed([*suite.prefix(directory / "run"), "/bin/true"]))
        usages["gperftools"].append(timed(["/bin/true"], gperftools(directory / "gperf")))
    ms = {tool: (1000 * statistics.median(usage.wall_seconds for usage in runs),
                 1000 * statistics.median(usage.cpu_seconds for usage in runs))
          for tool, runs in usages.items()}
    print_table("/bin/true, ms", [["", "wall", "CPU"], *([tool, f"{wall:.1f}", f"{cpu:.1f}"]
                                                         for tool, (wall, cpu) in ms.items())])
    ratio = max((ours - plain) / (theirs - plain)
                for plain, ours, theirs in zip(ms["plain"], ms["stallprof"], ms["gperftools"]))
    suite.judge("start-up and exit", f"{ratio:.2f} of gperftools'", "at most 2", ratio <= 2)
