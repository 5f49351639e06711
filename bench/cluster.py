"""The agent's cost, a cluster's ingest and queries, and two real jobs under a one-node Slurm.

They need root. The agent sees only a cgroup that is made for it, and Slurm has its own network.
"""

import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from suite import ROOT, Suite, output_of, timed
from workloads import ENVIRONMENT

sys.path.append(str(ROOT))
node = importlib.import_module("tests.fleet.node")

SHORT_SECONDS = 20
NODES = 1000
JOBS = {
    "lmp": f"lmp -in {ROOT}/bench/inputs/melt.lmp -var steps 180 -log none -screen none",
    "sqlite3": f"sqlite3 -init {ROOT}/bench/inputs/orders.sql :memory: .quit",
}
SLURM_SETTINGS = """ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes={host} Default=YES State=UP
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
"""
SLURM_SCRIPT = """ip link set lo up
ip address add 127.0.0.2/8 dev lo  # With 127.0.0.1 alone, getaddrinfo takes IPv4 to be off.
head -c 64 /dev/urandom >munge.key && chmod 600 munge.key
munged -F -f --key-file munge.key --socket "$PWD/munge.socket" --pid-file munge.pid \\
  --seed-file munge.seed 2>munge.log &
until [ -e munge.socket ]; do sleep 0.1; done
slurmctld -D 2>slurmctld.log &
slurmd -D 2>slurmd.log &
until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 0.2; done
for job in *.job; do
  sbatch --parsable --wait -o "$job.out" "$job" >"$job.id" &
  jobs="$jobs $!"
done
wait $jobs
"""


@contextmanager
def agent_on_cgroup(suite: Suite, store: Path) -> Iterator[tuple[Path, int]]:
    """Yield the cgroup and the agent's process id."""
    cgroup = node.make_cgroup()
    agent = subprocess.Popen([suite.stallprof, "agent", "--store", store, "--cgroup", cgroup])
    try:
        time.sleep(1)
        yield cgroup, agent.pid
    finally:
        agent.terminate()
        agent.wait()
        node.remove_cgroup(cgroup)


def fleet(suite: Suite, store: object, *words: str) -> Any:
    answer = output_of(suite.stallprof, "fleet", *words, "--store", store, "--format", "json")
    return json.loads(answer)["rows"]


def usage_of(pid: int) -> tuple[float, float]:
    """CPU seconds with its helpers', and resident bytes at their highest."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    status = Path(f"/proc/{pid}/status").read_text()
    return (sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
            1024 * float(status.split("VmHWM:")[1].split()[0]))


def agent_cost(suite: Suite) -> None:
    print("\nThe agent", flush=True)
    store = suite.new_directory()
    cores = os.cpu_count() or 1
    with agent_on_cgroup(suite, store) as (cgroup, pid):
        for number in range(cores):
            command = list(JOBS.values())[number % len(JOBS)]
            subprocess.Popen(node.inside(cgroup, "sh", "-c", f"while {command}; do :; done"),
                             env=os.environ | ENVIRONMENT | {"SLURM_JOB_ID": str(number)},
                             stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        usages = [(0.0, 0.0)]
        for _ in range(10):
            time.sleep(SHORT_SECONDS)
            usages.append(usage_of(pid))
            print(f"  {(usages[-1][0] - usages[-2][0]) / SHORT_SECONDS / cores:.3%} of the node, "
                  f"{usages[-1][1] / 1e6:.1f} MB at most", flush=True)
    health = node.health_in(store / "agent/health.prom")
    print(f"  {health['samples_total']:.0f} samples at {health['rate_hertz']:.0f} Hz, "
          f"{health['truncated_samples_total']:.0f} of them truncated")
    share = usages[-1][0] / (10 * SHORT_SECONDS * cores)
    suite.judge("agent's CPU time, with its start", f"{share:.3%}", "0.2%", share <= 0.002)
    first, last = usages[1][1] / 1e6, usages[-1][1] / 1e6
    suite.judge("agent's memory, and after ten times as long", f"{first:.0f}, {last:.0f} MB",
                "100 MB, flat", last <= min(100, 1.25 * first))


def ingest(suite: Suite, store: str) -> None:
    start = time.monotonic()
    true = float(output_of(suite.build / "bench/simulate_nodes", store, NODES, 60, 5))
    seconds = time.monotonic() - start
    kind = "ClickHouse" if "://" in store else "embedded"
    is_whole = abs(sum(row["cpu_seconds"] for row in fleet(suite, store, "top")) / true - 1) < 1e-9
    suite.judge(f"{kind}: an hour of {NODES} nodes, sent every 5 min",
                f"{seconds:.0f} s", "3600 s", seconds < 3600 and is_whole)
    for words in [*(["top", "--by", by] for by in ("function", "binary", "job", "user", "host")),
                  ["jobs"]]:
        wall = timed([suite.stallprof, "fleet", *words, "--store", store]).wall_seconds
        suite.judge(f"{kind}: fleet {' '.join(words)}", f"{wall:.2f} s", "2 s", wall <= 2)


def clickhouse(suite: Suite) -> None:
    print("\nClickHouse", flush=True)
    home = suite.new_directory()
    shards = ROOT / "packaging/two-shards.sh"
    url = output_of(shards, "start", home / "shards", 18999).strip()
    try:
        ingest(suite, url)
        print(output_of("curl", "-s", "--noproxy", "*", url, "-d", (
            "SELECT table, sum(rows), sum(bytes_on_disk) FROM remote('127.0.0.1:19000,"
            "127.0.0.2:19001', system.parts) WHERE active GROUP BY table")))
        seconds = timed([str(suite.build / "bench/simulate_nodes"), url, str(NODES), "2", "1"])
        suite.judge("ClickHouse: two more minutes, sent every minute",
                    f"{seconds.wall_seconds:.0f} s", "120 s", seconds.wall_seconds < 120)
    finally:
        output_of(shards, "stop", home / "shards")


def embedded_store(suite: Suite) -> None:
    store = suite.new_directory()
    ingest(suite, str(store))
    print(f"\nfleet.db has {(store / 'fleet.db').stat().st_size / 1e6:.0f} MB")


def slurm(suite: Suite) -> None:
    print("\nTwo jobs under Slurm", flush=True)
    home = suite.new_directory()
    (home / "slurm.conf").write_text(SLURM_SETTINGS.format(host=os.uname().nodename, home=home))
    (home / "spool").mkdir()
    for name, command in JOBS.items():
        (home / f"{name}.job").write_text(
            f"#!/bin/bash\nTIMEFORMAT='%U %S'\n"
            f"time for _ in 1 2 3 4 5; do {command} >/dev/null 2>&1; done\n")
    with agent_on_cgroup(suite, home / "store") as (cgroup, _):
        subprocess.run(node.inside(cgroup, "unshare", "--net", "sh", "-c", SLURM_SCRIPT), cwd=home,
                       env=os.environ | ENVIRONMENT | {"SLURM_CONF": str(home / "slurm.conf")},
                       check=True, timeout=120)
    jobs = {row["name"]: row for row in fleet(suite, home / "store", "jobs")}
    for name, command in JOBS.items():
        job = (home / f"{name}.job.id").read_text().strip()
        true = sum(map(float, (home / f"{name}.job.out").read_text().split()[-2:]))
        error = jobs[job]["cpu_seconds"] / true - 1
        suite.judge(f"{name} as job {job}: CPU time against its own {true:.1f} s", f"{error:+.1%}",
                    "10%", abs(error) <= 0.1 and jobs[job]["binary"] == name)
        timed([*suite.prefix(home / name), *command.split()])
        own = suite.report(home / name, "functions")["rows"][:3]
        seen = {row["name"]: row for row in fleet(suite, home / "store", "top", "--job", job)}
        apart = 0.0
        for row in own:
            other = seen.get(row["name"], {"share": 0, "share_error": 0})
            print(f"  {row['self']:6.1%} in run, {other['share']:6.1%} in the fleet: {row['name']}")
            apart = max(apart, abs(row["self"] - other["share"]) /
                        (row["self_error"] + other["share_error"]))
        suite.judge(f"{name}: run's top three functions, apart by", f"{apart:.2f} errors", "1",
                    apart <= 1 and next(iter(seen)) == own[0]["name"])
