"""The diagnosis, on programs with one planted fault each, and on their repaired twins."""

import contextlib
import json
import re
import sqlite3
import subprocess

from tests import mpi
from tests.harness import STALLPROF, TESTS, Case
from tests.simulate.simulation import SimulationCase

FAULTS = sorted((TESTS / "faults").glob("*.c"))
PASSIVE = {"OMP_WAIT_POLICY": "passive"}


class Faults(Case):
    def advice_for(self, source, flags, *more, output):
        if flags == ["mpi"]:
            mpi.run(self, "openmpi", 2, mpi.build(self, "openmpi", source, *more), output=output)
        else:
            self.record(self.build(source, *flags, *more, output="program"), output=output,
                        env=PASSIVE)
        return self.report("advice", profile=output)["rows"]

    def test_each_fault_comes_first_at_its_place_and_its_twin_loses_it(self):
        for source in FAULTS:
            head = dict(re.findall(r"^// (\w+): (.*)", source.read_text(), re.M))
            flags = head.get("flags", "").split()
            with self.subTest(source.stem):
                rows = self.advice_for(source, flags, output=source.stem)
                self.assertEqual([row["finding"] for row in rows][:1], [head["finding"]], rows)
                self.assertIn(head["where"], rows[0]["where"])
                screen = " ".join(self.stallprof("report", source.stem).stdout.split())
                self.assertIn(rows[0]["action"], screen)
                twin = self.advice_for(source, flags, "-DREPAIRED", output=f"{source.stem}-twin")
                self.assertNotIn(head["finding"], [row["finding"] for row in twin], twin)


class Evidence(Case):
    def test_too_few_samples_give_no_advice_but_the_command_for_more(self):
        self.record("sh", "-c", "echo 'it is'")
        report = self.report("advice")
        self.assertEqual(report["rows"], [])
        self.assertIn("""stallprof run -e time@f5000 -- sh -c 'echo '\\''it is'\\'''""",
                      " ".join(report["notes"]))

    def test_mispredictions_are_found_from_synthetic_counts(self):
        self.record(self.build("three_parts.c"))
        self.report("summary")
        for misses, expected in ((1_000_000, []), (20_000_000, [0.4])):
            with contextlib.closing(sqlite3.connect(self.directory / "run/profile.db")) as database:
                [(cpu_ns,)] = database.execute("SELECT user_ns + kernel_ns FROM threads")
                database.executescript(f"""
                    DELETE FROM counters; DELETE FROM counts; DELETE FROM count_blocks;
                    INSERT INTO counters VALUES (0, 0, 'cycles', 'hardware', 0),
                                                (1, 0, 'branch_misses', 'hardware', 0);
                    INSERT INTO counts VALUES (0, 0, NULL, 0, 1e9, {cpu_ns}, {cpu_ns}),
                                              (1, 0, NULL, 1, {misses}, {cpu_ns}, {cpu_ns});""")
            rows = self.report("advice", profile="run/profile.db")["rows"]
            self.assertEqual([float(re.search(r"\d+", row["evidence"])[0]) / 100 for row in rows
                              if row["hypothesis"] == "branches"], expected)


class Tlb(SimulationCase):
    def test_the_command_that_it_gives_decides_on_the_tlb(self):
        program = self.build("../faults/random_gather.c")
        self.record(program, output="timed")
        [first, *_] = self.report("advice", profile="timed")["rows"]
        self.assertEqual(first["command"], f"stallprof simulate -- {program}")
        self.stallprof("simulate", "-q", "-o", "counted", program)
        self.stallprof("merge", "-o", "run", "timed", "counted")
        self.assertIn(("TLB", first["data"]),
                      [(row["hypothesis"], row["data"]) for row in self.report("advice")["rows"]])


class Following(Case):
    def follow(self, *arguments, prefix=()):
        process = self.start(self.build("two_phases.c"))
        command = [*prefix, STALLPROF, "report", "run", "--follow", "--format", "json", *arguments]
        reports = [json.loads(line) for line in self.execute(*command).stdout.splitlines()]
        self.assertEqual(process.wait(), 0)
        return reports

    def test_a_finding_comes_with_its_phase_and_says_when_it_held(self):
        reports = self.follow("--view", "advice")
        self.assertGreater(len(reports), 2)
        self.assertEqual(reports[0]["rows"], [])
        self.assertIn("still running", " ".join(reports[0]["notes"]))
        self.assertEqual(reports[-1], self.report("advice"))
        [finding] = reports[-1]["rows"]
        self.assertEqual((finding["finding"], finding["function"]), ("allocator time", "hoard"))
        stretch = reports[-1]["run"]["wall_seconds"] / 5
        self.assertAlmostEqual(finding["from"], 2.5 * stretch, delta=0.5)
        self.assertAlmostEqual(finding["until"], 3.5 * stretch, delta=0.5)

    def test_each_byte_of_a_recording_is_read_once(self):
        reports = self.follow("--view", "functions",
                              prefix=["strace", "-fyo", "log", "-e", "trace=read"])
        samples = [report["run"]["samples"] for report in reports]
        self.assertEqual(samples, sorted(samples))
        self.assertGreater(len(set(samples)), 1)
        reads = re.findall(r"\.rec>.* = (\d+)$", (self.directory / "log").read_text(), re.M)
        self.assertLessEqual(sum(map(int, reads)),
                             (self.directory / "run/rank0.1.rec").stat().st_size)


class Tutorial(Case):
    def test_following_the_advice_removes_the_cost(self):
        text = (TESTS.parent / "docs/tutorial.md").read_text()
        script = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.S))
        (self.directory / "examples").symlink_to(TESTS.parent / "examples")
        output = subprocess.run(
            ["bash", "-ec", f"PATH={STALLPROF.parent}:$PATH\n{script}"], cwd=self.directory,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.assertEqual(output.returncode, 0, output.stdout)
        self.assertEqual(len(set(re.findall(r"^energy .*", output.stdout, re.M))), 1)
        self.assertEqual(self.report("advice", profile="before")["rows"][0]["finding"],
                         "scattered small blocks")
        self.assertNotIn("scattered small blocks", [
            row["finding"] for row in self.report("advice", profile="after")["rows"]
            if row["function"] == "kinetic_energy"])
