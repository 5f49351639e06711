"""The overhead budget, the overhead that a report states, and many threads."""

import json

from tests.harness import Case


class Budget(Case):
    def setUp(self):
        super().setUp()
        self.program = self.build("deep_and_shallow.c")

    def test_costly_samples_come_less_often_and_weigh_more(self):
        self.record(self.program, 30000, 1.5, 0)
        rows = self.rows("functions")
        self.assertLess(rows["deep"]["total"], 0.58)
        self.assertGreater(rows["deep"]["total"], 0.42)
        samples = {name: self.rows("functions", "--function", name)["burn"]["samples"]
                   for name in ("shallow", "deep")}
        self.assertLess(samples["deep"], samples["shallow"] / 3)

    def test_a_rate_that_was_given_stays(self):
        self.record("--overhead", "0.01", "-e", "time@10ms", self.program, 3000, 0.5, 0)
        report = self.report("summary")
        self.assertAlmostEqual(report["run"]["samples"], 100, delta=12)

    def test_a_smaller_budget_takes_fewer_samples_of_the_same_total(self):
        samples = {}
        for budget in ("0.05%", "20"):
            self.record("--overhead", budget, self.program, 300, 0.8, 0, output=budget)
            samples[budget] = self.report("summary", profile=budget)["run"]["samples"]
            seconds = self.report("samples", profile=budget)["rows"]
            self.assertAlmostEqual(sum(row["weight"] for row in seconds), 1.6, delta=0.3)
        self.assertLess(samples["0.05%"], samples["20"] / 3)

    def test_an_event_slows_down_and_keeps_its_total(self):
        self.need_perf_events()
        self.record("-e", "page-faults", self.program, 0, 0, 400_000)
        rows = self.report("samples")["rows"]
        self.assertLess(len(rows), 400_000 / 31 / 2)
        self.assertAlmostEqual(sum(row["weight"] for row in rows), 400_000, delta=12_000)

    def test_a_report_says_when_a_fixed_rate_has_passed_the_budget(self):
        self.need_perf_events()
        result = self.stallprof("run", "-o", "run", "-e", "time@f1000", self.program, 30000, 1.5, 0)
        self.assertRegex(result.stderr, r"overhead about \d")
        self.assertIn("past the budget of 1%", self.notes())

    def test_a_budget_that_is_no_percentage_is_refused_before_the_program_starts(self):
        for text in ("0", "-1", "51", "nan", "one", "1,5", ""):
            result = self.record("--overhead", text, "touch", "ran", status=125)
            self.assertIn("--overhead 0.5", result.stderr)
        self.assertFalse((self.directory / "ran").exists())


class ManyThreads(Case):
    def check(self, total, alive, microseconds):
        limits = ["prlimit", "--nofile=1024:", "--memlock=65536:"]
        result = self.record(*limits, self.build("many_threads.c"), total, alive, microseconds)
        rows = [row for row in self.report("threads")["rows"] if row["name"] == "many_threads"]
        self.assertEqual(len(rows), total + 1)
        seconds = sum(row["user_seconds"] + row["kernel_seconds"] for row in rows)
        self.assertAlmostEqual(seconds / json.loads(result.stdout)["seconds"], 1, delta=0.1)

    def test_two_thousand_at_once_are_all_listed(self):
        self.check(2000, 2000, 100)

    def test_threads_that_only_start_and_end_add_up_to_the_kernels_figure(self):
        self.check(10_000, 4, 0)
