"""The heap and growth views, on programs that know what they allocated."""

import json
import shutil
import statistics
import sys

from tests.harness import ON_X86, STALLPROF, TESTS, Case

MB = 1 << 20

# Fills 50 MB of pages in memory, with many small blocks that come and go.
SQL = """CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT
300000) SELECT i, printf('%0120d', i) AS text FROM n; CREATE INDEX by_i ON t(-i);"""


def site(report, function):
    return next(row for row in report["rows"] if row["name"].startswith(function))


def figures(row):
    return row["allocations"], row["bytes"], row["peak_bytes"], row["leaked_bytes"]


class Leaks(Case):
    def test_one_byte_in_a_hundred_comes_first_and_near_the_truth(self):
        program = self.build("leaks.c")
        held, widths = 0, []
        for shape in ("plain", "same", "wrapped", "varied", "threads", "table"):
            truth = json.loads(self.record(program, shape, 12 * MB, output=shape).stdout)
            report = self.report("heap", profile=shape)
            lose, churn = site(report, "lose"), site(report, "churn")
            self.assertIs(report["rows"][0], lose, shape)
            self.assertEqual((churn["leaked_bytes"], churn["trend"]), (0, "freed"), shape)
            for row, key, known in [(lose, "leaked_bytes", "leaked_bytes"),
                                    (churn, "allocations", "freed_blocks")]:
                miss = abs(row[key] - truth[known])
                self.assertLess(miss, 2.5 * row[key + "_error"], (shape, key))
                widths.append(row[key + "_error"] / truth[known])
                held += miss <= row[key + "_error"]
        self.assertGreaterEqual(held, 8)  # Of 12 intervals at 95%; fewer once in 5,000 runs.
        self.assertLess(statistics.median(widths), 0.6)

    def test_a_leak_shows_as_growth_with_its_call_path(self):
        result = self.stallprof("run", "-o", "run", self.build("leaks.c"), "plain", 32 * MB)
        self.assertRegex(" ".join(result.stderr.split()), "lose.*leak")
        rows = self.report("growth", "--data", "lose*")["rows"]
        self.assertEqual(len(rows), 64)
        self.assertRegex(rows[0]["site"], r"^lose \(leaks.c:\d+\) < work .* < main ")
        self.assertLess(rows[0]["live_bytes"], 8 * MB)
        self.assertLess(rows[16]["live_bytes"], rows[63]["live_bytes"])
        self.assertAlmostEqual(rows[63]["live_bytes"], 32 * MB, delta=16 * MB)
        late = self.report("growth", "--data", "lose*", "--from", str(rows[32]["time"]))["rows"]
        self.assertGreater(late[0]["time"], rows[32]["time"])
        self.assertGreaterEqual(late[0]["live_bytes"], rows[31]["live_bytes"])

    def test_only_what_is_never_used_again_is_called_a_leak(self):
        if not ON_X86:
            self.skipTest("where timer samples land was measured on x86-64 only")
        program = self.build("leaks.c")
        for mode, is_leak in [("steps", True), ("history", False), ("list", False)]:
            screen = self.stallprof("run", "-o", mode, program, mode).stderr
            self.assertEqual("Fix this leak" in " ".join(screen.split()), is_leak, screen)
            self.assertGreater(site(self.report("heap", profile=mode), "lose")["leaked_bytes"],
                               7 * MB)


class KnownAmounts(Case):
    def check_exact(self, report):
        self.assertEqual(figures(site(report, "make_table")), (1, 24 * MB, 24 * MB, 24 * MB))
        self.assertEqual(figures(site(report, "enlarge")), (4, 10 * MB, 4 * MB, 0))
        self.assertEqual(figures(site(report, "lose")), (3, 3 * MB, 3 * MB, 3 * MB))
        pages = site(report, "map_pages")
        self.assertEqual((pages["kind"], *figures(pages)), ("mapping", 1, MB, MB, 3 * MB // 4))
        self.assertEqual((pages["peak_heap_bytes"], pages["leaked_bytes_error"]), (28 * MB, 0))
        self.assertEqual(site(report, "lose")["at_peak_bytes"], 0)

    def test_few_large_blocks_are_exact_even_in_a_killed_run(self):
        program = self.build("leaks.c")
        for mode in ("exact", "killed"):
            self.record(program, mode, output=mode, status=None)
            self.check_exact(self.report("heap", profile=mode))
        for option in ("--function", "--data"):
            rows = self.report("heap", option, "enlarge*", profile="exact")["rows"]
            self.assertEqual([row["bytes"] for row in rows], [10 * MB])

    def test_a_child_counts_what_it_inherited_only_in_its_peak(self):
        self.record(self.build("leaks.c"), "family")
        report = self.report("heap")
        table = site(report, "make_table")
        self.assertEqual(figures(table), (2, 48 * MB, 24 * MB, 48 * MB))
        self.assertEqual(table["peak_heap_bytes"], (24 + 3 - 1 + 5) * MB)
        self.assertEqual(sorted(row["leaked_bytes"] for row in report["rows"]
                                if row["name"].startswith("lose")), [5 * MB, 6 * MB])

    def test_ranks_add_up(self):
        program = self.build("leaks.c")
        for rank in "01":
            self.record(program, "exact", env={"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0",
                                               "SLURM_PROCID": rank, "SLURM_NTASKS": "2",
                                               "SLURM_STEP_NUM_TASKS": "2"})
        table = site(self.report("heap"), "make_table")
        self.assertEqual((table["peak_bytes"], table["peak_heap_bytes"]), (48 * MB, 56 * MB))
        self.check_exact(self.report("heap", "--rank", "1"))

    def test_a_live_run_shows_what_is_held_so_far(self):
        self.start(self.build("leaks.c"), "waiting")

        def has_all():
            result = self.stallprof("report", "run", "--view", "heap", status=None)
            return "map_pages" in result.stdout and "786 kB" in result.stdout

        self.wait_until(has_all)
        report = self.report("heap")
        self.check_exact(report)
        self.assertIn("so far", " ".join(report["notes"]))

    def test_says_why_there_are_no_figures(self):
        self.record("--no-heap", self.build("leaks.c"), "exact")
        shutil.copy(TESTS / "formats/2/profile.db", self.directory / "old.db")
        for view, profile, words in [("heap", "run", "--no-heap"), ("growth", "run", "--no-heap"),
                                     ("heap", "old.db", "older"), ("sharing", "old.db", "older")]:
            report = self.report(view, profile=profile)
            self.assertEqual(report["rows"], [])
            self.assertIn(words, " ".join(report["notes"]))


class AgainstHeaptrack(Case):
    def test_peak_of_sqlite_is_within_a_tenth(self):
        for program in ("heaptrack", "sqlite3"):
            if shutil.which(program) is None:
                self.skipTest(f"{program} is not installed")
        self.execute(sys.executable, TESTS.parent / "bench/against_heaptrack.py", "--stallprof",
                     STALLPROF, "sqlite3", ":memory:", SQL)
