"""`stallprof events` and `stallprof doctor`, on whatever machine this is."""

import csv
import io
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

from tests.harness import BUILD, ON_X86, STALLPROF, Case


class Events(Case):
    def events(self, *arguments, **options):
        output = self.stallprof("events", "--format", "json", *arguments, **options).stdout
        return json.loads(output)

    def names(self, *arguments):
        return [row["name"] for row in self.events(*arguments)["rows"]]

    def test_what_can_be_sampled_is_what_run_takes(self):
        names = ["time", "mem", "cycles", "page-faults@7", "task-clock", "PAPI_TOT_INS", "r00c0",
                 "context-switches", "cycles:k"]
        for number, name in enumerate(names):
            with self.subTest(name):
                row = self.events(name)["rows"][0]
                self.assertEqual(row["name"], name)
                ran = self.record("-e", name, "true", output=f"run{number}", status=None)
                if "sample" in (row["use"] or ""):
                    self.assertEqual(ran.returncode, 0, ran.stderr)
                elif ran.returncode != 0:
                    self.assertIn(row["reason"].split(": ")[-1], ran.stderr)
                else:
                    self.assertRegex(row["reason"], "never count|give no addresses")

    def test_json_and_csv_hold_every_kind(self):
        report = self.events("--cpu", "zen4")
        self.assertEqual((report["schema"], report["view"], report["cpu"]), (1, "events", "zen4"))
        self.assertEqual({row["kind"] for row in report["rows"]},
                         {"stallprof", "group", "preset", "perf", "metric", "native"})
        self.assertNotIn(True, [row["available"] for row in report["rows"]])
        self.assertIn("Nothing was opened", report["notes"][0])
        table = self.stallprof("events", "--cpu", "zen4", "--format", "csv").stdout
        self.assertEqual([row["name"] for row in csv.DictReader(io.StringIO(table))],
                         [row["name"] for row in report["rows"]])

    def test_every_unavailable_row_has_a_reason(self):
        rows = self.events()["rows"]
        self.assertEqual([row for row in rows if not row["available"] and not row["reason"]], [])
        self.assertNotIn(None, [row["available"] for row in rows])

    def test_the_first_screen_fits_and_leads_on(self):
        text = self.stallprof("events", env={"COLUMNS": "80"}).stdout
        self.assertLessEqual(max(map(len, text.splitlines())), 80)
        self.assertRegex(text, r"(?s) time .* flops .* page-faults .*\d+ native")
        self.assertIn("PAPI_FP_OPS", text)

    def test_a_pattern_is_a_name_a_kind_a_glob_or_a_part(self):
        self.assertEqual(self.names("CYCLES"), ["cycles"])
        self.assertEqual(self.names("m??or-faults"), ["minor-faults", "major-faults"])
        self.assertEqual(self.names("OR-FAUL"), ["minor-faults", "major-faults"])
        self.assertEqual({row["kind"] for row in self.events("groups")["rows"]}, {"group"})

    def test_a_set_gets_a_verdict(self):
        text = self.stallprof("events", "--cpu", "skx", "r81d0,r08d1", "r10d1", "r20d1,r40d1")
        self.assertIn("multiplexed in 2 groups", text.stdout)

    def test_a_metric_file_is_a_group(self):
        (self.directory / "own.toml").write_text('[metrics.cpi]\nformula = "cycles/instructions"\n')
        row = self.events("own.toml", "--cpu", "zen4")["rows"][0]
        self.assertEqual((row["kind"], row["fits"]), ("group", True))

    def test_errors_lead_to_the_right_name(self):
        self.assertIn("cache-misses", self.stallprof("events", "cahce-misses", status=1).stderr)
        self.assertIn("fast", self.stallprof("events", "cycles@fast", status=1).stderr)
        self.assertIn("zen5", self.stallprof("events", "--cpu", "zen9", status=2).stderr)


class Doctor(Case):
    def doctor(self, *arguments, **options):
        output = self.stallprof("doctor", "--format", "json", *arguments, **options).stdout
        return {row["name"]: row for row in json.loads(output)["rows"]}

    def test_it_agrees_with_the_system_and_with_run(self):
        checks = self.doctor()
        self.assertIn(os.uname().release, checks["kernel"]["found"])
        level = Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
        self.assertIn(f"is {level}", checks["paranoid level"]["found"])
        self.assertEqual(list(self.directory.iterdir()), [])
        for name, check in checks.items():
            self.assertTrue(check["status"] in ("ok", "note") or check["fix"], name)
        self.record("true")
        for event in self.report("summary")["run"]["events"]:
            self.assertIn(f"{event['name']} ({event['source']}", checks["stallprof run"]["found"])

    def test_a_broken_metric_file_is_shown_with_its_line(self):
        (self.directory / "own.toml").write_text('[metrics.cpi]\nformula = "cylces"\n')
        check = self.doctor(env={"STALLPROF_METRICS_PATH": "own.toml"})["metric files"]
        self.assertEqual(check["status"], "limited")
        self.assertRegex(check["found"], r"own.toml:\d")
        self.assertIn("cycles", check["fix"])

    def test_an_address_space_limit_means_fewer_threads(self):
        self.need_plain_build()

        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        self.assertIn("ulimit -v", self.doctor(preexec_fn=limit)["shared memory"]["fix"])

    def test_a_seccomp_filter_is_told_from_a_lack_of_counters(self):
        sandbox = self.build("without_perf.c")
        output = self.execute(sandbox, STALLPROF, "doctor", "--format", "json").stdout
        checks = {row["name"]: row for row in json.loads(output)["rows"]}
        self.assertRegex(checks["container"]["found"], "with a seccomp filter.* not permitted")
        self.assertRegex(checks["container"]["fix"], "PERFMON|perf_event_open")
        self.assertIn("unknown", checks["hardware counters"]["found"])

    def test_the_counted_kernels_run_here_even_if_nothing_counts_them(self):
        self.record(BUILD / "lib/stallprof/self-test-kernels", "flops")
        self.assertLessEqual({"scalar", "128-bit single"}, set(self.rows("regions")))

    def test_the_self_test_passes_and_leaves_nothing_behind(self):
        rank = {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "8"}
        verdicts = self.doctor("--self-test", env={"TMPDIR": str(self.directory)} | rank)
        self.assertEqual(len(verdicts), 7)
        for name in ["timer sampling"] + ["sample landing", "load addresses"] * ON_X86:
            self.assertEqual(verdicts[name]["status"], "pass")
        for verdict in verdicts.values():
            self.assertTrue(verdict["found" if verdict["status"] == "pass" else "reason"])
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_the_self_test_gives_the_setting_that_mends_a_wrong_landing(self):
        if not ON_X86:
            self.skipTest("only on x86-64 is it known where samples land")
        wrong = {"STALLPROF_LANDING": "on"}
        self.assertIn("on the access", self.doctor(env=wrong)["timer addresses"]["found"])
        verdicts = self.doctor("--self-test", env=wrong, status=1)
        self.assertIn("export STALLPROF_LANDING=after", verdicts["sample landing"]["reason"])
        self.assertEqual(verdicts["load addresses"]["status"], "fail")

    def test_the_landing_can_be_turned_off_but_not_misspelt(self):
        self.record("-e", "time", self.build("phases.c"), "0.2", env={"STALLPROF_LANDING": "none"})
        self.assertLessEqual(set(self.rows("data")), {"<no address>", "<kernel>"})
        self.assertIn("STALLPROF_LANDING was none", self.notes())
        misspelt = {"STALLPROF_LANDING": "early"}
        refusal = self.record("true", output="other", env=misspelt, status=125)
        self.assertIn("on, after, late, none", refusal.stderr)
        self.assertEqual(self.doctor(env=misspelt)["timer addresses"]["status"], "broken")

    def test_the_self_test_fails_if_the_profile_differs_from_the_truth(self):
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.directory / part)
        kernels = self.directory / "lib/stallprof/self-test-kernels"
        kernels.write_text("#!/bin/sh\necho 3 three_parts\n")
        result = self.execute(self.directory / "bin/stallprof", "doctor", "--self-test", status=1)
        self.assertRegex(result.stdout, r"FAIL +timer sampling +expected .*\n +found \d")
        self.assertNotRegex(result.stdout, r"(?m)^ pass")

    def test_an_interrupted_self_test_cleans_up(self):
        process = subprocess.Popen([STALLPROF, "doctor", "--self-test"], stdout=subprocess.DEVNULL,
                                   env=os.environ | {"TMPDIR": str(self.directory)})
        self.addCleanup(process.kill)
        self.wait_until(lambda: list(self.directory.glob("*/run1")))
        process.terminate()
        self.assertEqual(process.wait(60), -signal.SIGTERM)
        self.assertEqual(list(self.directory.iterdir()), [])
