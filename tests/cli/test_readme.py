"""Runs each command that the README shows."""

import re
import shlex
import shutil

from tests import mpi
from tests.fleet.node import AgentCase, inside
from tests.harness import BUILD, CACHE, STALLPROF, TESTS, Case

CHECKOUT = TESTS.parent
BLOCKS = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)
COMMANDS = [shlex.split(line, comments=True) for block in BLOCKS for line in block.splitlines()]
OF_THE_PROFILER = [words for words in COMMANDS if "build/bin/stallprof" in words]
OF_THE_AGENT = [words for words in OF_THE_PROFILER if words[1] in ("agent", "fleet")]


class SettingUp(Case):
    def test_the_scripts_and_cmake_work_on_this_build(self):
        if BUILD.resolve() != CHECKOUT / "build" or "BUILD_TYPE:STRING=Release" not in CACHE:
            self.skipTest("these commands would change the checkout's build directory")
        # scripts/test.sh is what runs this.
        for words in COMMANDS:
            if words in OF_THE_PROFILER or words == ["scripts/test.sh"]:
                continue
            words = [self.directory / "prefix" if word == "~/.local" else word for word in words]
            shown = self.execute(*words, cwd=CHECKOUT).stdout
            if words == ["scripts/demo.sh"]:
                self.assertIn("kinetic_energy, loop at particles.c", shown)
        self.assertTrue((self.directory / "prefix/bin/stallprof").exists())


class Profiling(Case):
    def test_each_command_succeeds_and_has_something_to_say(self):
        self.need_perf_events()
        (self.directory / "build").symlink_to(BUILD)
        self.build("three_parts.c", output="app")
        self.record("./app", output="BEFORE")
        self.record("./app", output="AFTER")
        running = self.start_command("sh", "-c", "while :; do :; done")
        self.assertGreater(len(OF_THE_PROFILER), 10)
        smaller = {"PID": running.pid, "30": "0.3", "64": "2"}
        for words in OF_THE_PROFILER:
            if words in OF_THE_AGENT or (words[1] == "simulate" and not shutil.which("valgrind")):
                continue
            with self.subTest(shlex.join(words)):
                if words[0] == "mpirun":
                    words = [*mpi.LAUNCHERS["openmpi"], *words[1:]]
                elif words[1] == "calibrate":
                    words = [*words, "--duration", "1ms", "-e", "time", "--", "true"]
                result = self.execute(*(smaller.get(word, word) for word in words),
                                      env=mpi.LOOPBACK)
                self.assertNotEqual(result.stdout + result.stderr, "")
                if words[1] == "attach":
                    running.kill()


class OnANode(AgentCase):
    def test_the_agent_fills_a_store_that_fleet_reads(self):
        self.start_command(*inside(self.cgroup, "sh", "-c", "while :; do :; done"))
        self.assertEqual([words[1] for words in OF_THE_AGENT], ["agent", "fleet"])
        agent, fleet = ([STALLPROF, *words[1:], "--store", "store"] for words in OF_THE_AGENT)
        self.execute(*agent, "--cgroup", self.cgroup, "--duration", "3")
        self.assertRegex(self.execute(*fleet).stdout, r"\d%")
