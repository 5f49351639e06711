#!/usr/bin/env python3
"""Measure stallprof beside its peers, and print each figure with its target.

Run it through scripts/bench.sh, on an idle machine. docs/performance.md has the method.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import against_peers
import cluster
import footprint
import mpi_costs
import simulation
import unit_costs
import viewer
from suite import ROOT, Suite, print_table
from workloads import WORKLOADS


def ranks(suite: Suite) -> None:
    print("\nMany ranks", flush=True)
    status = subprocess.run([ROOT / "bench/ranks.py", "--build", suite.build]).returncode
    suite.judge("10,000 ranks", "see above", "", status == 0)


PARTS: dict[str, Callable[[Suite], None]] = {
    "hot-paths": unit_costs.hot_paths, "sample": unit_costs.one_sample,
    "start-up": unit_costs.start_up, "memory": footprint.memory, "threads": footprint.threads,
    "mpi": mpi_costs.calls, "hpcc": mpi_costs.against_monitoring, "viewer": viewer.large_page,
    "agent": cluster.agent_cost, "clickhouse": cluster.clickhouse,
    "embedded": cluster.embedded_store, "slurm": cluster.slurm,
    "simulate": simulation.against_cachegrind,
}


def main() -> None:
    names = [*PARTS, *(workload.name for workload in WORKLOADS), "ranks"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=30,
                        help="the most for one workload, if its overhead stays unresolved")
    parser.add_argument("--jobs", type=int, default=1, help="workloads at once, a core for each")
    args = parser.parse_args()
    if unknown := sorted(set(args.parts) - set(names)):
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(names)}")
    if min(args.rounds, args.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")

    chosen = args.parts or names
    steps = [step for name, step in PARTS.items() if name in chosen]
    if workloads := [workload for workload in WORKLOADS if workload.name in chosen]:
        steps.append(partial(against_peers.compare, workloads=workloads, most_rounds=args.rounds,
                             jobs=args.jobs))
    if "ranks" in chosen:
        steps.append(ranks)
    with tempfile.TemporaryDirectory(prefix="stallprof-bench-") as scratch:
        suite = Suite(args.build.resolve(), Path(scratch))
        for step in steps:
            step(suite)
    print_table("Targets", [list(verdict) for verdict in suite.verdicts])
    sys.exit(any(verdict[-1] != "met" for verdict in suite.verdicts))


if __name__ == "__main__":
    main()
