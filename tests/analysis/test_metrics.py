"""Metrics as a user asks for them, from the kernel's own counters, which every machine has."""

from tests.harness import INCLUDE, Case


class Metrics(Case):
    def test_each_metric_has_a_value_or_a_reason(self):
        self.record(self.build("phases.c"), "0.1")
        rows = self.rows("metrics")
        self.assertLessEqual({"ipc", "mflips", "intensity", "backend_bound"}, rows.keys())
        for row in rows.values():
            self.assertTrue(row["reason"] if row["value"] is None else row["source"], row)
        self.assertIn("-m software", rows["page_faults_per_second"]["reason"])

    def test_a_users_file_is_counted_and_can_grow_after_the_run(self):
        self.need_perf_events()
        (self.directory / "mine.toml").write_bytes(
            b'\xef\xbb\xbf[Metrics]\r\n\r\nKilo_Faults = "PAGE_FAULTS / 1000"\r\n')
        self.record("-m", "mine.toml", self.build("regions.c", INCLUDE), "faults")
        self.assertAlmostEqual(self.rows("regions")["inner"]["kilo_faults"], 2, delta=0.01)
        configuration = self.directory / "stallprof/metrics"
        configuration.mkdir(parents=True)
        (configuration / "later.toml").write_text('[metrics]\nhalf = "page_faults / 2"\n')
        later = self.rows("metrics", "--region", "inner",
                          env={"XDG_CONFIG_HOME": str(self.directory)})
        self.assertAlmostEqual(later["half"]["value"], 1000, delta=5)

    def test_a_bad_file_gives_its_line_and_the_program_does_not_start(self):
        (self.directory / "bad.toml").write_text('[metrics]\n\ncpi = "cycles / instuctions"\n')
        result = self.record("-m", "bad.toml", "touch", "ran", status=125)
        self.assertRegex(result.stderr, r"(?s)bad\.toml.{1,8}3.*instuctions.*instructions")
        self.assertEqual([path.name for path in self.directory.iterdir()], ["bad.toml"])
        self.record("true")
        report = self.report("metrics", env={"STALLPROF_METRICS_PATH": "bad.toml"})
        self.assertRegex(" ".join(report["notes"]), r"bad\.toml.{1,8}3")

    def test_a_rate_leaves_out_the_time_of_a_pause(self):
        self.need_perf_events()
        self.record("-m", "software", self.build("regions.c", INCLUDE), "paused_faults")
        seconds = 3000 / self.rows("metrics")["page_faults_per_second"]["value"]
        # The program's start and end are outside both the pause, of a second, and the region.
        regions = self.report("regions")
        self.assertGreater(seconds, 0.8 * regions["rows"][0]["inclusive_seconds"])
        self.assertLess(seconds, 1.2 * (regions["run"]["wall_seconds"] - 1))

    def test_counts_that_miss_most_threads_are_not_given(self):
        self.need_perf_events()
        self.record("-m", "software", self.build("regions.c", INCLUDE), "brief_threads")
        faults = self.rows("metrics")["page_faults"]
        self.assertIn(faults["source"], (None, "estimated"))
        self.assertIn("last sample", faults["reason"])

    def test_an_event_of_the_kernel_is_unavailable_rather_than_zero(self):
        self.need_perf_events()
        (self.directory / "mine.toml").write_text(
            '[events]\ncs = "context-switches"\n[metrics]\nswitching = "cs / seconds"\n')
        self.record("-m", "mine.toml", self.build("phases.c"), "0.1")
        self.assertIn("user mode", self.rows("metrics")["switching"]["reason"])

    def test_mem_works_on_any_machine(self):
        self.record("-e", "mem", "-e", "time", self.build("phases.c"), "0.3")
        report = self.report("data")
        self.assertEqual(report["event"], "mem")
        self.assertEqual([event["name"] for event in report["run"]["events"]], ["mem", "time"])
        self.assertGreater(report["run"]["events"][1]["samples"], 30)
