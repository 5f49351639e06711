"""Synthetic PEBS, IBS and SPE records, from the launcher through the sampler to the report.

No hardware made them. synthetic_loads.c says what they hold.
"""

from tests.events import synthetic
from tests.harness import Case

MATRIX = "make_matrix < main"


class Synthetic(Case):
    run_on = synthetic.run_on

    def check_loads(self, with_callers):
        report = self.report("data")
        self.assertEqual((report["event"], report["run"]["lost"]), ("mem", 0))
        self.assertEqual([row["name"] for row in report["rows"]], [MATRIX, "table"])
        matrix, table = report["rows"]
        for row, expected in [
                (matrix, {"samples": 300, "latency": 60000, "latency_per_event": 200,
                          "share": 60 / 69, "ram_share": 1, "l2_share": 0,
                          "tlb_miss_share": 1 / 3}),
                (table, {"samples": 600, "latency": 9000, "latency_per_event": 15,
                         "share": 9 / 69, "l2_share": 1, "tlb_miss_share": 0})]:
            for key, value in expected.items():
                self.assertAlmostEqual(row[key], value, msg=key)
        key, = self.report("fields")["rows"]
        self.assertEqual((key["variable"], key["name"], key["share"], key["latency_per_event"]),
                         ("matrix", "key", matrix["share"], 200))
        folded = self.stallprof("export", "run", "--to", "folded", "--event", "mem").stdout
        paths = {line.split()[0].split("main;")[-1] for line in folded.splitlines()}
        self.assertEqual(paths, {"gather", "scan;look_up"} if with_callers else
                         {"<truncated>;gather", "<truncated>;look_up"})
        self.assertEqual("no callers" in self.notes(), not with_callers)

    def test_defaults_on_skylake_give_latency_by_structure_and_the_metrics(self):
        screen = self.run_on("skylake-sp").stderr
        self.check_loads(with_callers=True)
        self.assertRegex(screen, r"IPC 0\.40, [\d,.]+ MFLIP/s, intensity 4\.00")
        self.assertRegex(screen, rf"latency/event.*\n {MATRIX} +matrix +87% ± \d +200 ")
        self.assertIn(f"87% of the load latency is spent waiting for matrix ({MATRIX}), most of "
                      "all in gather.", screen)
        gather = self.rows("functions", "--event", "cycles")["gather"]
        for key, value in {"ipc": 0.4, "mflips": 2000, "mips": 400, "intensity": 4}.items():
            self.assertAlmostEqual(gather[key], value, msg=key)
        self.assertIsNone(gather["estimated_metrics"])
        self.assertAlmostEqual(self.rows("tree", "--event", "cycles")["main"]["cycles"], 9e8)
        metrics = self.rows("metrics")
        self.assertEqual(metrics["ipc"]["source"], "hardware")
        self.assertIsNone(metrics["l2_hit_rate"]["value"])
        self.assertIn("-m", metrics["l2_hit_rate"]["reason"])

    def test_pebs_behind_its_auxiliary_leader(self):
        self.run_on("sapphire-rapids", "-e", "mem@10007", "-m", "none")
        self.check_loads(with_callers=True)
        self.assertEqual(self.rows("data")[MATRIX]["weight"], 300 * 10007)

    def test_a_precise_miss_event_is_one_in_its_period_by_bucket(self):
        self.run_on("skylake-sp", "-e", "MEM_LOAD_RETIRED.L3_MISS@32K", "-m", "none")
        table = self.rows("data")["table"]
        self.assertEqual((table["weight"], table["latency"], table["l3_miss_share"]),
                         (600 * 32768, None, 1))
        self.assertAlmostEqual(table["share"], 2 / 3)

    def test_ibs_keeps_only_the_programs_loads(self):
        self.run_on("zen4", "-e", "mem", "-m", "none")
        self.check_loads(with_callers=True)

    def test_ibs_that_cannot_leave_the_kernel_out_sends_no_signal(self):
        self.run_on("zen4", "-e", "mem", "-m", "none", without="swfilt")
        self.check_loads(with_callers=False)

    def test_spe(self):
        self.run_on("neoverse-v1", "-e", "mem", "-m", "none")
        self.check_loads(with_callers=False)

    def test_an_overflow_that_skids_into_a_wait_does_not_cut_it_short(self):
        self.assertEqual(self.run_on("skylake-sp", program="interrupted_waits.c").stdout,
                         "0000000001")
