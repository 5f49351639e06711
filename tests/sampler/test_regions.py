"""The C API and the Fortran module, on programs whose counts and times are known."""

import csv
import io
import os
import signal
import sqlite3

from tests.harness import BUILD, INCLUDE, Case


class Regions(Case):
    def record_mode(self, mode, *options, **settings):
        return self.record(*options, self.build("regions.c", INCLUDE), mode, **settings)

    def points(self):
        database = sqlite3.connect(self.directory / "run/profile.db")
        self.addCleanup(database.close)
        return database.execute("SELECT name, value FROM points").fetchall()

    def test_nested_regions_have_counts_times_and_their_own_samples(self):
        self.record_mode("nested")
        rows = self.rows("regions")
        self.assertEqual({name: row["count"] for name, row in rows.items()},
                         {"outer": 1, "inner": 4, "nap": 1})
        outer, inner, nap = rows["outer"], rows["inner"], rows["nap"]
        self.assertAlmostEqual(
            outer["exclusive_seconds"],
            outer["inclusive_seconds"] - inner["inclusive_seconds"] - nap["inclusive_seconds"])
        for row, cpu_seconds in [(outer, 0.6), (inner, 0.4), (nap, 0)]:
            self.assertAlmostEqual(row["utilisation"] * row["inclusive_seconds"], cpu_seconds,
                                   delta=0.02)
        self.assertGreaterEqual(nap["exclusive_seconds"], 0.3)
        self.assertEqual(inner["within"], "outer")
        self.assertIn("mflips", inner)
        inside = self.rows("functions", "--region", "inner")
        self.assertGreater(inside["work_inside"]["total"], 0.99)
        self.assertNotIn("work_outside", inside)
        self.assertAlmostEqual(self.rows("functions", "--region", "outer")["work_inside"]["total"],
                               2 / 3, delta=0.06)
        self.assertEqual(self.points(), [("residual", 0.25)])
        self.assertRegex(self.stallprof("report", "run").stdout, r"\n region .*\n outer ")
        self.assertIn("nearest names are: inner",
                      self.stallprof("report", "run", "--region", "iner", status=1).stderr)

    def test_counts_are_exact_over_threads_even_after_a_kill(self):
        self.record_mode("threads", status=-signal.SIGKILL)
        rows = self.rows("regions")
        self.assertEqual((rows["step"]["count"], rows["step"]["threads"]), (200 * 5000 + 7, 201))
        self.assertEqual(rows["recurse"]["count"], 10)
        self.assertAlmostEqual(rows["recurse"]["inclusive_seconds"],
                               rows["recurse"]["exclusive_seconds"])
        self.assertNotIn("Unbalanced", self.notes())

    def test_unbalanced_regions_give_notes_and_names_stay_text(self):
        self.record_mode("unbalanced")
        self.assertRegex(self.notes(), "'left open', 'overlapping' began but did not end.*'typo'")
        rows = self.rows("regions")
        self.assertGreater(rows["left open"]["inclusive_seconds"], 0.09)
        self.assertLessEqual({"a", "<unnamed>"}, rows.keys())
        self.assertNotIn("typo", rows)
        table = self.stallprof("report", "run", "--view", "regions", "--format", "csv").stdout
        self.assertIn("'=1+1,\"<b>\033[31m", [row[0] for row in csv.reader(io.StringIO(table))])
        self.assertNotIn("\033", self.stallprof("report", "run", "--view", "regions").stdout)

    def test_limits_are_noted(self):
        self.record_mode("excessive")
        rows = self.rows("regions")
        self.assertEqual(rows["deep"]["count"], 128)
        self.assertEqual(len(rows), 1 + 4096 - 128)
        self.assertEqual(max(map(len, rows)), 255)
        self.assertIn("more than 128 deep", self.notes())
        self.assertNotIn("Unbalanced", self.notes())

    def test_an_outer_end_closes_regions_that_leaked_past_the_limit(self):
        self.record_mode("leaky")
        rows = self.rows("regions")
        self.assertEqual((rows["step"]["count"], rows["step"]["within"]), (10, None))
        self.assertNotIn("'run'", self.notes())

    def test_a_forked_child_counts_apart(self):
        self.need_perf_events()
        self.record_mode("forked", "-m", "software")
        rows = self.rows("regions")
        self.assertEqual((rows["whole"]["count"], rows["step"]["count"]), (1, 543))
        self.assertEqual(rows["child"]["within"], "whole")
        self.assertIn(rows["child"]["page_faults"], range(300, 360))  # Its code faults in too.
        self.assertNotIn("Unbalanced", self.notes())

    def test_counters_are_exact_and_survive_the_loss_of_their_descriptor(self):
        self.need_perf_events()
        profiled = self.record_mode("faults", "-m", "software").stdout
        self.assertEqual(profiled, self.execute("./regions", "faults").stdout)
        rows = self.rows("regions")
        self.assertAlmostEqual(rows["inner"]["page_faults"], 2000, delta=10)
        self.assertAlmostEqual(rows["outer"]["page_faults"], 3000, delta=15)
        alone = self.rows("metrics", "--region", "inner")["page_faults"]
        self.assertEqual((alone["value"], alone["source"]),
                         (rows["inner"]["page_faults"], "software"))

    def test_named_data_has_its_own_buckets_until_it_is_unmapped(self):
        self.need_perf_events()
        self.record_mode("named", "-e", "page-faults@1")
        rows = self.rows("data")
        self.assertEqual({name: rows[name]["samples"] for name in
                          ("particles", "cells", "lookup", "flood")},
                         {"particles": 450, "cells": 50, "lookup": 30, "flood": 700})
        self.assertEqual((rows["lookup"]["kind"], rows["cells"]["kind"]), ("static", "heap"))
        self.assertEqual(rows["flood"]["bytes"], 700 * os.sysconf("SC_PAGESIZE"))

    def test_a_pause_hides_samples_regions_and_values(self):
        self.record_mode("paused")
        functions = self.rows("functions")
        self.assertNotIn("work_unseen", functions)
        self.assertAlmostEqual(functions["work_inside"]["total"], 1 / 3, delta=0.06)
        self.assertEqual(self.rows("regions")["step"]["count"], 5)
        self.assertEqual(self.points(), [])

    def test_header_needs_no_library_however_the_program_is_built(self):
        strict = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
        source = self.directory / "small.c"
        source.write_text("#include <stallprof/stallprof.h>\nint main(void) {\n"
                          'errno = 0; stallprof_region_begin("r"); stallprof_region_end("r");\n'
                          "return errno; }\n")
        for number, command in enumerate([
                ["gcc", "-std=c89"], ["gcc", "-fno-pie", "-no-pie", "-O2", "-D_FORTIFY_SOURCE=2"],
                ["gcc", "-O2", "-flto"], ["gcc", "-fsanitize=address"], ["clang", "-std=c17"],
                ["g++", "-xc++", "-std=c++98", "-Wold-style-cast"], ["clang++", "-xc++"]]):
            with self.subTest(command):
                self.execute(*command, *strict, INCLUDE, source, "-o", "small")
                self.execute("./small")
                self.record("./small", output=f"run{number}")
                self.assertEqual(self.rows("regions", profile=f"run{number}")["r"]["count"], 1)
        self.execute("gcc", "-static", INCLUDE, source, "-o", "small")
        self.execute("./small")

    def test_fortran_module(self):
        self.need_perf_events()
        self.execute("gfortran", "-std=f2018", "-Wall", "-Werror", "-c",
                     BUILD / "include/stallprof/stallprof.f90")
        program = self.build("regions.f90", "-fopenmp", "-I.", "stallprof.o")
        self.assertEqual(self.execute(program).stdout, "204800\n")
        self.assertEqual(self.record("-e", "page-faults@1", program).stdout, "204800\n")
        rows = self.rows("regions")
        self.assertEqual((rows["sweep"]["count"], rows["sweep"]["threads"]), (10, 2))
        self.assertAlmostEqual(self.rows("data", "--region", "fill")["grid"]["samples"],
                               512 * 400 * 8 / os.sysconf("SC_PAGESIZE"), delta=1)
        self.assertEqual(self.points(), [("sum", 204800.0)])
