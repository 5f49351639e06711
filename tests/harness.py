"""What the end-to-end tests share. `python3 -m tests.harness CLASS` runs one test class."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from tests.loopback import leave_the_network

TESTS = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("STALLPROF_BUILD", TESTS.parent / "build"))
STALLPROF = BUILD / "bin/stallprof"
LIBRARY = BUILD / "lib/stallprof/libstallprof-sampler.so"
INCLUDE = f"-I{BUILD / 'include'}"
CACHE = "".join(path.read_text() for path in BUILD.glob("CMakeCache.txt"))
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f90": "gfortran"}
ON_X86 = os.uname().machine == "x86_64"
SKIPPED = 77


class Case(unittest.TestCase):
    """Each test works in a directory of its own."""

    def setUp(self):
        self.directory = Path(tempfile.mkdtemp(prefix="stallprof-test-"))
        self.addCleanup(shutil.rmtree, self.directory, ignore_errors=True)

    def execute(self, *command, status=0, env=None, **options):
        """Run a command and check how it ends; a `status` of None accepts any."""
        cache = {"XDG_CACHE_HOME": str(self.directory / "cache"),
                 "XDG_CONFIG_HOME": str(self.directory / "config")}
        options.setdefault("cwd", self.directory)
        options.setdefault("input", "")
        result = subprocess.run(
            [str(word) for word in command], capture_output=True, text=True, errors="replace",
            env=os.environ | cache | (env or {}), timeout=600, **options)
        if status is not None:
            self.assertEqual(result.returncode, status, result.stdout[-3000:] + result.stderr)
        return result

    def stallprof(self, *arguments, **options):
        return self.execute(STALLPROF, *arguments, **options)

    def start(self, *arguments, **options):
        return self.start_command(STALLPROF, "run", "-q", "-o", "run", *arguments, **options)

    def start_command(self, *command, **options):
        """Start it in a process group of its own, which ends with the test."""
        process = subprocess.Popen(
            [str(word) for word in command], cwd=self.directory,
            stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True, start_new_session=True,
            **options)
        self.addCleanup(self.end_group, process)
        return process

    @staticmethod
    def end_group(process):
        if process.poll() is None:
            os.killpg(process.pid, 9)
        process.communicate()

    def build(self, name, *flags, compiler=None, output=None):
        source = TESTS / "programs" / name
        output = self.directory / (output or source.stem)
        self.execute(compiler or COMPILERS[source.suffix], "-O2", "-g", "-pthread",
                     "-fno-optimize-sibling-calls", source, *flags, "-o", output)
        return output

    def record(self, *arguments, output="run", **options):
        return self.stallprof("run", "-q", "-o", output, *arguments, **options)

    def report(self, view, *arguments, profile="run", **options):
        command = ["report", profile, "--view", view, "--format", "json", *arguments]
        return json.loads(self.stallprof(*command, **options).stdout)

    def rows(self, view, *arguments, **options):
        """A view's rows by name."""
        return {row["name"]: row for row in self.report(view, *arguments, **options)["rows"]}

    def structures(self, **options):
        rows = self.report("data", **options)["rows"]
        return [row for row in rows if row["kind"] not in ("none", "unknown")]

    def notes(self, **options):
        return " ".join(self.report("summary", **options)["notes"])

    def need_perf_events(self):
        probe = self.record("-e", "page-faults", "true", output="probe", status=None)
        if probe.returncode != 0:
            self.skipTest(probe.stderr)
        shutil.rmtree(self.directory / "probe")

    def need_plain_build(self):
        if "STALLPROF_SANITIZE:STRING=address" in CACHE:
            self.skipTest("ASan's own memory or library is in the way")

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, "waited a minute in vain")
            time.sleep(0.05)


if __name__ == "__main__":
    leave_the_network()
    outcome = unittest.main(module=None, exit=False, verbosity=2).result
    sys.exit(1 if not outcome.wasSuccessful() else SKIPPED if outcome.skipped else 0)
