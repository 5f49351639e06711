"""The agent on a whole node, which only a guest may be, and on its emulated counters."""

import json

from tests.emulated_pmu.guest import GuestCase
from tests.fleet.node import health_in

SETTINGS = """hertz = 47
cpu_percent = 50
store = "/tmp/store"
health_file = "/out/health"
"""
ASK = "stallprof fleet {0} --store /tmp/{1} --format json >$OUT/{2}; "
# Here the agent reads its own libraries for longer than a job's samples wait for their names.
UNTIL_OWN_FILES_ARE_READ = (
    "calm=0; while [ $calm -lt 3 ]; do sleep 0.5; "
    "if ps | grep -q '[d]igest'; then calm=0; else calm=$((calm + 1)); fi; done; ")


class WholeNode(GuestCase):
    def setUp(self):
        super().setUp()
        (self.payload / "agent.toml").write_text(SETTINGS)
        self.cross_build("three_parts.c")
        self.cross_build("phases.c")

    @staticmethod
    def agent(name, *options):
        return (f"stallprof agent --config agent.toml --store /tmp/{name} {' '.join(options)} "
                f"2>$OUT/{name}.log & {name}=$!; "
                f"until grep -q sampling $OUT/{name}.log; do sleep 0.05; done; ")

    def test_it_sees_every_user_counts_and_leaves_the_counters_to_a_job(self):
        (self.payload / "own.toml").write_text('[quantities]\nflips = "instructions"\n')
        # One agent at a time: each would take the other for a job with counters of its own.
        script = (
            "set -e; export STALLPROF_METRICS_PATH=$PWD/own.toml; " +
            self.agent("one", "--user user") +
            "./three_parts 0; su -p user -c './three_parts 0'; kill $one; wait $one; " +
            self.agent("all") + UNTIL_OWN_FILES_ARE_READ +
            "SLURM_JOB_ID=1 ./phases 1; SLURM_JOB_ID=2 su -p user -c './three_parts 5'; "
            "SLURM_JOB_ID=3 stallprof run -q -o own -e cycles -m ipc ./three_parts 10; "
            "kill $all; wait $all; " + ASK.format("jobs", "all", "jobs") +
            ASK.format("top --job 1 --function heavy", "all", "heavy") +
            ASK.format("top --by user", "one", "users") +
            "stallprof report own --view metrics --format json >$OUT/own")
        out = self.boot(script, shift=3, user="root")
        jobs, heavy, users, own = (
            {row["name"]: row for row in json.loads((out / name).read_text())["rows"]}
            for name in ("jobs", "heavy", "users", "own"))
        for name, user, seconds in (("1", "root", 1.25), ("2", "user", 1.8)):
            self.assertEqual(jobs[name]["user"], user)
            self.assertAlmostEqual(jobs[name]["cpu_seconds"], seconds, delta=0.15 * seconds)
        self.assertAlmostEqual(sum(row["cpu_seconds"] for row in heavy.values()), 0.75, delta=0.1)
        self.assertEqual(list(users), ["user"])
        self.assertIn("<no job>", jobs)
        # Each instruction takes 8 ns, a cycle is 1 ns, and here every instruction is an operation.
        self.assertAlmostEqual(jobs["2"]["ipc"], 1 / 8, delta=0.01)
        rate = jobs["2"]["mflips"] * jobs["2"]["wall_seconds"] / jobs["2"]["cpu_seconds"]
        self.assertAlmostEqual(rate, 125, delta=25)
        self.assertEqual((own["ipc"]["source"], own["ipc"]["multiplexed"]), ("hardware", False))
        self.assertEqual(health_in(out / "health")["counter_handovers_total"], 1)
