"""Runs the agent on a cgroup of the test's own, so that it sees nothing else of this machine."""

import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from tests.harness import STALLPROF, Case


def make_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    if os.geteuid() != 0 or not roots or not os.access(roots[0], os.W_OK):
        raise unittest.SkipTest("the agent's tests need root, and cgroups of version 2")
    own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    cgroup = Path(tempfile.mkdtemp(prefix="stallprof-test-", dir=roots[0] + own))
    cgroup.chmod(0o755)
    return cgroup


def remove_cgroup(cgroup):
    """End the processes that were started in it, too."""
    for path in sorted(filter(Path.is_dir, cgroup.glob("**")), reverse=True):
        while pids := (path / "cgroup.procs").read_text().split():
            for pid in pids:
                subprocess.run(["kill", "-9", pid], capture_output=True)
            time.sleep(0.05)
        path.rmdir()


def inside(cgroup, *command):
    cgroup.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', *map(str, (cgroup, *command))]


def health_in(path):
    return {name: float(value) for name, value in
            re.findall(r"^stallprof_agent_(\S+) (\S+)$", path.read_text(), re.MULTILINE)}


class FleetCase(Case):
    def settings(self, **values):
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in values.items()]
        (self.directory / "agent.toml").write_text("".join(lines))

    def fleet(self, *arguments, store="store"):
        """The answer's rows by name."""
        answer = self.stallprof("fleet", *arguments, "--store", store, "--format", "json")
        return {row["name"]: row for row in json.loads(answer.stdout)["rows"]}


class AgentCase(FleetCase):
    def setUp(self):
        super().setUp()
        self.cgroup = make_cgroup()
        self.addCleanup(remove_cgroup, self.cgroup)
        self.need_perf_events()
        self.directory.chmod(0o755)

    def start_agent(self, prefix=(), **values):
        """At a high rate, so that a short test has enough samples."""
        self.settings(**{"store": "store", "hertz": 199, "cpu_percent": 20, "send_every": "1s",
                         "counters": False} | values)
        self.log = self.directory / "agent.log"
        with self.log.open("w") as log:
            self.agent = subprocess.Popen(
                [*prefix, STALLPROF, "agent", "--config", "agent.toml", "--cgroup", self.cgroup],
                cwd=self.directory, stderr=log, start_new_session=True)
        self.addCleanup(self.end_group, self.agent)
        self.wait_until(lambda: "sampling" in self.log.read_text() or self.agent.poll() is not None)
        self.assertIsNone(self.agent.poll(), self.log.read_text())

    def stop_agent(self):
        self.agent.terminate()
        self.assertEqual(self.agent.wait(60), 0, self.log.read_text())

    def health(self):
        return health_in(self.directory / "store/agent/health.prom")

    def start_job(self, *command, under=".", **variables):
        job = subprocess.Popen(inside(self.cgroup / under, *command), cwd=self.directory,
                               env=os.environ | variables, stdout=subprocess.DEVNULL,
                               start_new_session=True)
        self.addCleanup(self.end_group, job)
        return job

    def cpu_seconds(self, job):
        """Wait for it, and return what the kernel charged to it and its children."""
        _, status, usage = os.wait4(job.pid, 0)
        job.returncode = os.waitstatus_to_exitcode(status)
        self.assertEqual(job.returncode, 0)
        return usage.ru_utime + usage.ru_stime

    def assert_near(self, seen, true, tolerance=0.15):
        self.assertAlmostEqual(seen, true, delta=tolerance * true)
