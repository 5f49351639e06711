"""`merge`, against the reports on the runs that went into it."""

import shutil
import sqlite3
from statistics import mean

from tests import mpi
from tests.harness import INCLUDE, TESTS, Case


class JoinedEvents(Case):
    def setUp(self):
        super().setUp()
        self.need_perf_events()

    def test_each_event_keeps_its_figures_and_metrics_span_the_runs(self):
        program = self.build("touch_pages.c")
        self.record("-e", "time@f2000", "-m", "none", program, output="time")
        self.record("-e", "page-faults@1", "-m", "none", program, output="faults")
        self.stallprof("merge", "-o", "run", "time", "faults")
        for part, event in (("time", "time"), ("faults", "page-faults")):
            for view, keys in (("tree", ("name", "depth", "weight")), ("data", ("site", "weight")),
                               ("loops", ("function", "line", "weight"))):
                # Only its hot callers' loops are known to one run, so a merge may know more.
                own, joined = (
                    sorted(str([row[key] for key in keys])
                           for row in self.report(view, "--event", event, profile=run)["rows"]
                           if view != "loops" or row["weight"])
                    for run in (part, "run"))
                self.assertEqual(joined, own, (event, view))
        self.assertEqual(self.rows("data", "--event", "page-faults")["global_300"]["weight"], 300)
        self.assertEqual(self.report("heap")["rows"], self.report("heap", profile="time")["rows"])

        (self.directory / "mine.toml").write_text('[metrics]\nrate = "page_faults / cpu_seconds"\n')
        mine = {"env": {"STALLPROF_METRICS_PATH": "mine.toml"}}
        self.assertIsNone(self.rows("metrics", profile="time", **mine)["rate"]["value"])
        summary = self.rows("summary", profile="time")
        seconds = summary["user_seconds"]["value"] + summary["kernel_seconds"]["value"]
        faults = self.report("summary", profile="faults")["run"]["samples"]
        rate = self.rows("metrics", **mine)["rate"]
        self.assertAlmostEqual(rate["value"] * seconds / faults, 1)
        self.assertEqual(rate["source"], "estimated")

    def test_a_later_runs_counts_stay_whole_by_region(self):
        program = self.build("regions.c", INCLUDE)
        self.record("-m", "none", program, "faults", output="plain")
        self.record("-m", "software", program, "faults", output="counted")
        self.stallprof("merge", "-o", "run", "plain", "counted")
        inner = self.rows("regions")["inner"]
        self.assertAlmostEqual(inner["page_faults"], 2000, delta=10)
        self.assertEqual(inner["inclusive_seconds"],
                         self.rows("regions", profile="plain")["inner"]["inclusive_seconds"])
        # The rate is over the first run's seconds, of which the counter covers the same part.
        counted = self.rows("regions", profile="counted")["inner"]
        self.assertAlmostEqual(inner["page_faults_per_second"] * inner["inclusive_seconds"],
                               counted["page_faults_per_second"] * counted["inclusive_seconds"],
                               delta=2)
        self.assertIn("page_faults_per_second", inner["estimated_metrics"])


class Means(Case):
    def test_a_mean_has_the_mean_of_its_runs_and_takes_more(self):
        program = self.build("three_parts.c")
        runs = ["0.1", "0.5", "1.2"]
        for factor in runs:
            self.record(program, factor, output=factor)
        self.stallprof("merge", "--mean", "-o", "two", *runs[:2])
        self.stallprof("merge", "--mean", "-o", "run", "two", runs[2])
        for view, name, key in [("functions", "solve", "weight"), ("tree", "assemble", "weight"),
                                ("summary", "wall_seconds", "value"),
                                ("threads", "three_parts", "user_seconds")]:
            self.assertAlmostEqual(self.rows(view)[name][key], mean(
                self.rows(view, profile=run)[name][key] for run in runs), places=6)
        self.assertAlmostEqual(self.rows("functions")["solve"]["weight"], 0.18, delta=0.03)
        times = [row["time"] for row in self.report("samples", "--from", "0.1")["rows"]]
        self.assertEqual(times, sorted(times))
        self.assertIn("mean of 3 runs", self.notes())

    def test_calls_of_mpi_and_openmp_are_averaged(self):
        waits = mpi.build(self, "openmpi", "mpi_waits.c")
        threads = self.build("openmp_waits.c", "-fopenmp")
        for run, delay in (("a", "0.02"), ("b", "0.06")):
            mpi.run(self, "openmpi", 3, waits, delay, "late_sender", output=f"mpi-{run}")
            self.record(threads, delay, output=f"openmp-{run}")
        for kind, name in (("mpi", "call"), ("openmp", "name")):
            self.stallprof("merge", "--mean", "-o", kind, f"{kind}-a", f"{kind}-b")
            one, other, both = (
                {(row[name], row["line"]): row for row in self.report(kind, profile=run)["rows"]}
                for run in (f"{kind}-a", f"{kind}-b", kind))
            self.assertEqual(both.keys(), one.keys())
            for key, row in both.items():
                self.assertEqual(row["count"], one[key]["count"], key)
                column = "seconds" if kind == "mpi" else "wait_seconds"
                self.assertAlmostEqual(row[column], mean([one[key][column], other[key][column]]),
                                       places=5, msg=key)
        self.assertEqual(self.report("matrix", profile="mpi")["rows"],
                         self.report("matrix", profile="mpi-a")["rows"])

    def test_old_schemas_merge_and_keep_their_views(self):
        for schema in ("1", "3", "5"):
            shutil.copy(TESTS / "formats" / schema / "profile.db", self.directory / "copy.db")
            with sqlite3.connect(self.directory / "copy.db") as database:
                database.execute("UPDATE events SET name = name || '-again'")
            database.close()
            original = TESTS / "formats" / schema / "profile.db"
            self.stallprof("merge", "-o", schema, original, "copy.db")
            for view in ("data", "fields", "heap", "sharing", "mpi", "waits", "timeline"):
                self.assertEqual(self.report(view, profile=schema)["rows"],
                                 self.report(view, profile=original)["rows"], (schema, view))

    def test_runs_that_do_not_belong_together_are_refused_and_leave_nothing(self):
        self.record("true", output="a")
        self.record("true", output="b")
        self.record("sleep", "0", output="other")
        self.record("-e", "cpu-clock", "-e", "time", "true", output="more", status=None)
        ranks = TESTS / "formats/5/profile.db"
        cases = [(["a"], 2, "two or more"), (["a", "b"], 1, "--mean"),
                 (["--mean", "a", "a"], 1, "same run"),
                 (["--mean", "a", "other"], 1, "one program"),
                 (["--mean", "a", ranks], 1, "same ranks"), (["a", "absent"], 1, "absent")]
        if (self.directory / "more").exists():
            cases.append((["--mean", "a", "more"], 1, "same -e"))
        for arguments, status, words in cases:
            self.assertIn(words, self.stallprof("merge", "-o", "run", *arguments,
                                                status=status).stderr)
            self.assertFalse((self.directory / "run").exists())
        kept = (self.directory / "a/profile.db").read_bytes()
        self.assertIn("in use",
                      self.stallprof("merge", "--mean", "-o", "a", "a", "b", status=1).stderr)
        self.assertEqual((self.directory / "a/profile.db").read_bytes(), kept)
