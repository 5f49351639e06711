"""`stallprof calibrate`: what it runs, counts and leaves behind. No test asserts a speed."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

from tests.harness import SKIPPED, STALLPROF, TESTS, Case

QUICK = ["calibrate", "--duration", "1ms"]  # The fewest rounds, which is three.


def rows_of(result, kind):
    return [row for row in json.loads(result.stdout)["rows"] if row["kind"] == kind]


class Calibrate(Case):
    def setUp(self):
        super().setUp()
        self.scratch = self.directory / "scratch"
        self.scratch.mkdir()
        self.env = {"TMPDIR": str(self.scratch), "COLUMNS": "1000"}

    def tearDown(self):
        self.assertEqual(list(self.scratch.iterdir()), [])

    def calibrate(self, *arguments, env=None, **options):
        return self.stallprof(*QUICK, *arguments, env=self.env | (env or {}), **options)

    def test_every_kernel_is_sampled_and_the_command_that_it_gives_runs(self):
        # Hardly any noise reaches this target, so there is nearly always a rate.
        result = self.calibrate("-e", "time", "--overhead", "50", "--format", "json")
        report = json.loads(result.stdout)
        self.assertEqual((report["schema"], report["view"]), (1, "calibrate"))
        self.assertIn("for about", result.stderr)
        kernels = ["compute", "memory", "deep-stacks", "malloc", "threads"]
        self.assertEqual([row["name"] for row in rows_of(result, "control")], kernels)
        self.assertEqual([row["heap"] for row in rows_of(result, "fixed")], [True, False] * 5)
        for row in rows_of(result, "rate"):
            self.assertEqual(row["rounds"], 3)
            self.assertGreater(row["overhead_error"], 0)
            if row["hertz"] >= 1000:
                self.assertAlmostEqual(row["samples_per_second"] / row["hertz"], 1, delta=0.6)
        last = report["rows"][-1]
        self.assertEqual((last["kind"], last["target"]), ("recommendation", 0.5))
        self.assertEqual(last["command"] is None, last["rate"] is None)
        if last["command"]:
            (self.directory / "app").symlink_to("/bin/true")
            self.execute("sh", "-c", last["command"],
                         env={"PATH": f"{STALLPROF.parent}:{os.environ['PATH']}"})

    def test_page_faults_are_counted_from_the_recordings(self):
        self.need_perf_events()
        (self.directory / "pages.c").write_text(
            "static volatile char pages[96][1 << 21];\n"
            "int main(void) { for (int i = 0; i < 96; i++) pages[i][0] = 1; }\n")
        self.execute("gcc", "pages.c", "-o", "pages")
        result = self.calibrate("-e", "page-faults", "--format", "json", "./pages")
        self.record("-e", "page-faults@1", "./pages")
        faults = self.report("summary")["run"]["samples"]
        self.assertGreaterEqual(faults, 96)
        rows = rows_of(result, "rate")
        self.assertGreater(len(rows), 1)
        for row in rows:
            self.assertAlmostEqual(row["samples"] / 3, faults / row["period"],
                                   delta=1 + 15 / row["period"])

    def test_a_hardware_event_is_measured_on_synthetic_records(self):
        for line in (TESTS / "events/sysfs/skylake-sp").read_text().splitlines():
            name, content = line.split(maxsplit=1)
            (self.directory / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / "sys" / name).write_text(content + "\n")
        # With no events to write to, as in a plain copy, the program fails.
        result = self.execute(
            self.build("synthetic_pmu.c"), STALLPROF, *QUICK, "-e", "mem", "--serial", "--format",
            "json", "sh", "-c", '"$0" 0; true', self.build("synthetic_loads.c"), status=None,
            env=self.env | {"STALLPROF_SYSFS": str(self.directory / "sys")})
        if result.returncode == SKIPPED:
            self.skipTest("this kernel cannot hand system calls to another process")
        self.assertEqual(result.returncode, 0, result.stderr)
        rows = rows_of(result, "rate")
        self.assertTrue(all(row["period"] >= 1024 for row in rows))
        self.assertEqual({(row["source"], row["samples"]) for row in rows}, {("hardware", 3 * 900)})

    def test_copies_of_a_program_that_writes_never_overlap_unless_allowed(self):
        program = ["sh", "-c", "mkdir lock && echo x >>log && sleep 0.02 && rmdir lock"]
        result = self.calibrate("-e", "time", *program, env={"COLUMNS": "70"})
        self.assertRegex(result.stderr, r"one\s+after\s+another\s+since\s+(it\s+wrote|this)")
        self.assertIn("1% |===", result.stdout)
        self.assertNotIn("\x1b", result.stdout)
        self.assertRegex(result.stdout, r"\ntime: [A-Z]")
        self.assertLessEqual(max(map(len, result.stdout.splitlines())), 70)
        runs = len((self.directory / "log").read_text().split())
        self.assertRegex(result.stderr, rf"about\s+{runs - 1}\s+runs")

        # After the first run, each waits for another to be there.
        meets = "echo x >>met; while [ $(wc -l <met) = 2 ]; do sleep 0.01; done"
        self.assertIn("at a time on CPU",
                      self.calibrate("-e", "time", "--together", "sh", "-c", meets).stderr)

    def test_each_copy_reads_the_whole_input_file_and_its_output_is_no_writing(self):
        (self.directory / "input").write_text("skipped\nfirst\nlast\n")
        check = 'read a && read b && [ $a$b$OMPI_MCA_own = firstlastkept ] && echo o && echo e >&2'
        with open(self.directory / "input", "rb", buffering=0) as file:
            file.seek(len("skipped\n"))
            result = self.calibrate("-e", "time", "--format", "csv", "--", "sh", "-c", check,
                                    input=None, stdin=file, env={"OMPI_MCA_own": "kept"})
        self.assertNotRegex(result.stderr, r"it wrote \d+ B")
        rows = list(csv.DictReader(io.StringIO(result.stdout)))
        self.assertEqual((rows[0]["kind"], rows[-1]["kind"]), ("start_up", "recommendation"))

    def test_a_program_that_cannot_be_measured_is_explained(self):
        for program, words in [
                (["./missing"], "no such file"),
                (["sh", "-c", "echo bad input >&2; exit 3"], r"status 3\.\n  \| bad input\n"),
                (["sh", "-c", "kill -9 $$"], "died of a signal"),
                (["mkdir", "once"], "It ran well the first time"),
                (["sleep", "1000"], "stopped after.*\n.*--duration")]:
            with self.subTest(program):
                result = self.calibrate(*program, status=1)
                self.assertRegex(result.stderr, words)
                self.assertEqual(result.stdout, "")
        self.assertIn("cannot sample", self.calibrate("-e", "nonesuch", status=1).stderr)

    def test_wrong_usage(self):
        for arguments in (["-e", "time@f100"], ["--overhead", "0"], ["--overhead", "nan"],
                          ["--duration", "soon"], ["--duration", "-1"], ["--serial"],
                          ["--serial", "--together", "true"], ["--format", "xml"]):
            with self.subTest(arguments):
                self.stallprof("calibrate", *arguments, status=2)

    def test_ctrl_c_ends_even_what_has_left_its_group_or_ignores_it(self):
        script = ('[ -e tried ] || exec touch tried; trap "" TERM INT; '
                  "setsid sleep 1000 & echo $$ $! >>pids; wait")
        terminal, errors = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, errors)
        process = subprocess.Popen(
            [STALLPROF, "calibrate", "-e", "time", "--together", "sh", "-c", script],
            cwd=self.directory, env=os.environ | self.env, stdin=subprocess.DEVNULL, stderr=errors,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        pids = self.directory / "pids"
        self.wait_until(lambda: pids.exists() and len(pids.read_text().split()) >= 12)
        os.set_blocking(terminal, False)
        shown = []
        with open(terminal, "rb", closefd=False) as screen:
            self.wait_until(lambda: shown.append(screen.read() or b"")
                            or b"round 1, about" in b"".join(shown))
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(60), -signal.SIGINT)
        for pid in pids.read_text().split():
            self.assertFalse(Path("/proc", pid).exists())
