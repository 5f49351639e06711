"""Profiles of many synthetic ranks, which generate_ranks draws from one real run."""

import contextlib
import json
import os
import resource
import sqlite3

from tests.harness import BUILD, Case

RANKS = 70
SAMPLES = 3000


class SyntheticRanks(Case):
    def generate(self):
        self.record("-e", "time", self.build("many_ranks.c"), output="real")
        made = self.execute(BUILD / "bench/generate_ranks", "real", "run", RANKS, SAMPLES)
        return json.loads(made.stdout)

    def query(self, statement):
        with contextlib.closing(sqlite3.connect(self.directory / "run/profile.db")) as profile:
            return profile.execute(statement).fetchall()

    def test_totals_are_what_was_put_in(self):
        truth = self.generate()
        weights = truth["weight_ns_by_rank"]
        summary = self.rows("summary")
        self.assertEqual(summary["ranks"]["value"], RANKS)
        self.assertEqual(summary["samples"]["value"], RANKS * SAMPLES)
        self.assertEqual(self.query("SELECT sum(weight) FROM totals"), [(sum(weights),)])
        self.assertEqual(self.query("SELECT sum(tracked) FROM heap_totals WHERE NOT is_mapping"),
                         [(truth["tracked_blocks"],)])
        for rank in (0, 41):
            rows = self.report("data", "--rank", str(rank))["rows"]
            self.assertAlmostEqual(sum(row["weight"] for row in rows), weights[rank] / 1e9, 3)

        # Every rank has the program's one array, at an address of its own.
        array = self.rows("heap")["make_cells < main"]
        self.assertEqual(array["peak_bytes"], RANKS * 64 * 2**20)
        self.assertEqual(self.rows("heap", "--rank", "3-7")["make_cells < main"]["peak_bytes"],
                         5 * 64 * 2**20)
        self.assertEqual(self.query(
            "SELECT count(*) FROM heap_sites JOIN buckets ON buckets.id = bucket_id "
            "WHERE name = 'make_cells < main'"), [(RANKS,)])

        # A filter of time, which here leaves nothing out, reads the samples and not the roll-ups.
        for view in ("functions", "data", "fields", "heap"):
            rolled_up, scanned = self.report(view)["rows"], self.report(view, "--from", "0")["rows"]
            self.assertEqual(len(rolled_up), len(scanned))
            for one, other in zip(rolled_up, scanned):
                for key, value in one.items():
                    self.assertAlmostEqual(value, other[key], 4, (view, key))

    def test_the_profile_is_the_same_on_any_number_of_threads(self):
        self.generate()

        def few_descriptors():
            resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

        profiles = set()
        for threads in ("1", "2", "8"):
            result = self.stallprof("report", "run", env={"STALLPROF_BUILD_THREADS": threads},
                                    preexec_fn=few_descriptors)
            self.assertEqual(result.stderr, "")
            profiles.add((self.directory / "run/profile.db").read_bytes())
            os.remove(self.directory / "run/profile.db")
        self.assertEqual(len(profiles), 1)
