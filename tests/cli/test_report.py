"""The views, formats and filters, on a program whose split of time is known."""

import csv
import io
import re
import shutil
import sqlite3
import unittest

from tests.harness import BUILD, ON_X86, TESTS, Case

CODE_KEYS = {"name", "module", "file", "line", "samples", "self", "total", "self_error"}
KEYS = {
    "summary": {"name", "value", "unit"},
    "functions": CODE_KEYS,
    "lines": CODE_KEYS,
    "tree": CODE_KEYS | {"depth"},
    "callers": CODE_KEYS | {"depth"},
    "data": {"name", "kind", "site", "samples", "share", "share_error", "latency",
             "latency_per_event", "bytes", "blocks"},
    "threads": {"host", "rank", "pid", "tid", "name", "user_seconds", "kernel_seconds",
                "blocked_seconds"},
}


class Views(Case):
    def setUp(self):
        super().setUp()
        self.record(self.build("phases.c"), "0.8")  # heavy 0.6 s, light 0.2 s, helper 0.2 s

    def test_every_view_has_its_keys_in_every_format(self):
        for view, keys in KEYS.items():
            report = self.report(view)
            self.assertEqual((report["schema"], report["view"]), (1, view))
            self.assertLessEqual(keys, report["rows"][0].keys())
            text = self.stallprof("report", "--view", view.upper(), "--format", "csv").stdout
            rows = list(csv.DictReader(io.StringIO(text)))
            self.assertEqual([row["name"] for row in rows], [r["name"] for r in report["rows"]])
            text = self.stallprof("report", "--view", view, env={"COLUMNS": "60"}).stdout
            self.assertLessEqual(max(map(len, text.splitlines())), 60, text)
            self.assertNotIn("\x1b", text)
        run = report["run"]
        self.assertEqual((run["processes"], run["threads"], run["lost"]), (1, 2, 0))
        self.assertEqual((run["events"][0]["name"], run["events"][0]["source"]), ("time", "timer"))

    def test_shares_are_the_known_ones(self):
        rows = self.rows("functions")
        for name, total in [("heavy", 0.6), ("light", 0.2), ("helper", 0.2), ("burn", 1)]:
            self.assertAlmostEqual(rows[name]["total"], total, delta=0.04)
        self.assertAlmostEqual(sum(row["self"] for row in self.report("functions")["rows"]), 1)
        self.assertAlmostEqual(sum(row["share"] for row in self.report("data")["rows"]), 1)
        samples = self.report("summary")["run"]["samples"]
        # Unequal weights only widen the binomial interval.
        self.assertGreater(rows["heavy"]["total_error"], 0.95 * 1.96 * (0.24 / samples) ** 0.5)

    def test_trees_nest_callers_and_callees(self):
        tree = self.rows("tree")
        self.assertEqual(tree["heavy"]["depth"], tree["main"]["depth"] + 1)
        callers = self.report("callers", "--function", "burn")["rows"]
        self.assertEqual([(row["name"], row["depth"]) for row in callers[:3]],
                         [("burn", 0), ("heavy", 1), ("main", 2)])
        self.assertEqual(len(self.report("tree", "--top", "3")["rows"]), 3)

    def test_threads_have_their_exact_times(self):
        threads = self.rows("threads")
        for name, seconds in [("phases", 0.8), ("helper", 0.2)]:
            row = threads[name]
            self.assertAlmostEqual(row["user_seconds"] + row["kernel_seconds"], seconds, delta=0.02)
        self.assertGreater(threads["phases"]["blocked_seconds"], 0.15)

    def test_filters(self):
        def callers(*filters):
            return self.rows("functions", *filters).keys() & {"heavy", "light", "helper"}

        helper = self.rows("threads")["helper"]
        self.assertEqual(callers("--thread", "helper"), {"helper"})
        self.assertEqual(callers("--thread", str(helper["tid"])), {"helper"})
        self.assertEqual(callers("--function", "he*"), {"heavy", "helper"})
        self.assertEqual(callers("--function", "light", "--function", "heav"), {"heavy", "light"})
        self.assertEqual(callers("--until", "500ms"), {"heavy"})
        self.assertEqual(callers("--from", "1h"), set())
        self.assertEqual(len(callers("--host", helper["host"], "--rank", "0-3")), 3)
        early, late = (self.rows("summary", flag, "0.5")["samples"]["value"]
                       for flag in ("--until", "--from"))
        self.assertEqual(early + late, self.report("summary")["run"]["samples"])

    def test_mistakes_are_explained(self):
        for status, arguments, words in [
            (1, ["--function", "haevy"], "names are: heavy"), (1, ["--rank", "4"], "no rank"),
            (1, ["--event", "cycles"], "It has: time"), (1, ["absent"], "cannot open"),
            (1, ["phases"], "not a whole stallprof profile"), (1, ["."], "holds no run"),
            (2, ["--view", "pie"], "functions"), (2, ["--from", "noon"], "not a time"),
            (2, ["--rank", "a"], "not a rank"), (2, ["--top", "0"], "--top"),
        ]:
            self.assertIn(words, self.stallprof("report", *arguments, status=status).stderr)

    def test_folded_stacks_add_up_in_microseconds(self):
        self.stallprof("export", "run", "--to", "folded", "-o", "stacks")
        lines = (self.directory / "stacks").read_text().splitlines()
        weights = {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}
        self.assertAlmostEqual(sum(weights.values()), 1e6, delta=5e4)
        self.assertRegex(max(weights, key=weights.get), r"^_start;.*;main;heavy;burn$")
        self.stallprof("export", "run", "--to", "folded", "-o", "/dev/full", status=1)


class StoredFiles(Case):
    def test_torn_recording_opens_up_to_its_last_whole_chunk(self):
        self.record(self.build("phases.c"), "1.6")
        whole = self.report("summary")["run"]["samples"]
        recording = self.directory / "run/rank0.1.rec"
        recording.write_bytes(recording.read_bytes()[:-200])
        self.assertIn("torn tail", self.notes())
        self.assertTrue(0 < self.report("summary")["run"]["samples"] < whole)

    def test_profile_stands_alone_and_answers_the_documented_query(self):
        self.record(self.build("phases.c"), "0.2")
        expected = self.report("tree")
        shutil.move(self.directory / "run/profile.db", self.directory / "kept.db")
        shutil.rmtree(self.directory / "run")
        (self.directory / "phases").unlink()
        self.assertEqual(self.report("tree", profile="kept.db"), expected)

        manual = (TESTS.parent / "docs/profile.md").read_text()
        database = sqlite3.connect(self.directory / "kept.db")
        self.addCleanup(database.close)
        examples = (TESTS.parent / "docs/exports.md").read_text()
        query = re.search(r"```sql\n(.*?)```", examples, re.DOTALL)[1]
        self.assertEqual(database.execute(query).fetchone()[0], "burn")
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            [line] = re.findall(rf"^\| `{table}` .*", manual, re.MULTILINE)
            for column in database.execute(f"PRAGMA table_info({table})").fetchall()[1:]:
                self.assertIn(f"`{column[1]}`", line)

        for change, words in [("UPDATE paths SET parent_id = id", "do not agree"),
                              ("PRAGMA user_version = 99", "schema 99")]:
            database.execute(change)
            database.commit()
            self.assertIn(words, self.stallprof("report", "kept.db", status=1).stderr)

    def test_format_1_still_opens(self):
        """The sample is touch_pages.c under `-e time -e page-faults@1`."""
        shutil.copytree(TESTS / "formats/1", self.directory / "run")
        stored = self.rows("data", "--event", "page-faults", "--from", "0",
                           profile="run/profile.db")
        self.assertEqual(stored["global_300"]["samples"], 300)
        (self.directory / "run/profile.db").unlink()
        rebuilt = self.report("data", "--event", "page-faults")  # Its binaries may be gone.
        self.assertLessEqual({400, 600, 700, 800}, {row["samples"] for row in rebuilt["rows"]})
        self.assertEqual(sum(row["samples"] for row in rebuilt["rows"]),
                         sum(row["samples"] for row in stored.values()))
        self.assertEqual(rebuilt["run"]["processes"], 2)

    def test_schema_1_opens_in_the_later_views(self):
        shutil.copy(TESTS / "formats/1/profile.db", self.directory)
        self.assertEqual(self.rows("regions", profile="profile.db"), {})
        self.assertIsNone(self.rows("metrics", profile="profile.db")["ipc"]["value"])
        samples = self.report("samples", "--event", "page-faults", "--data", "global_300",
                              profile="profile.db")
        self.assertEqual(len(samples["rows"]), 300)

    def test_schema_2_and_its_records_still_open(self):
        """The sample is regions.f90 and then `regions.c paused`, under
        `-e time -e page-faults@1 -m software`."""
        shutil.copytree(TESTS / "formats/2", self.directory / "run")
        for profile in ("run/profile.db", "run"):
            regions = self.rows("regions", profile=profile)
            self.assertEqual((regions["sweep"]["count"], regions["sweep"]["threads"]), (10, 2))
            self.assertAlmostEqual(regions["fill"]["page_faults"], 400, delta=10)
            grid = self.rows("data", "--event", "page-faults", "--region", "fill",
                             profile=profile)["grid"]
            self.assertAlmostEqual(grid["samples"], 400, delta=1)
            self.assertIsNotNone(self.rows("metrics", profile=profile)["page_faults"]["value"])
            (self.directory / "run/profile.db").unlink()

    def test_schema_3_and_its_records_still_open(self):
        """The sample is hot_field.c, `sharing.c global`, `leaks.c exact`, vector_gather.c and a
        program with a large stack frame, at the defaults."""
        shutil.copytree(TESTS / "formats/3", self.directory / "run")
        stored = {"profile": "run/profile.db"}
        mass = self.report("fields", **stored)["rows"][0]
        self.assertEqual((mass["name"], mass["offset"], mass["variable"]), ("mass", 24, "p"))
        self.assertEqual(self.report("loops", **stored)["rows"][0]["stride"], 256)
        self.assertEqual(self.rows("sharing", **stored)["counters"]["sharing"], "false")
        self.assertEqual(self.rows("data", **stored)["work in main"]["bytes"], 1 << 16)
        before = self.report("heap", **stored)
        (self.directory / "run/profile.db").unlink()
        after = self.report("heap")  # Its binaries are gone.
        self.assertEqual(after["run"]["samples"], before["run"]["samples"])
        for report in (before, after):
            self.assertEqual([row["leaked_bytes"] for row in report["rows"][:2]],
                             [128 << 20, 24 << 20])

    def test_schema_4_and_format_2_still_open(self):
        """The sample is hot_field.c, `sharing.c global` and `leaks.c exact`, at the defaults."""
        shutil.copytree(TESTS / "formats/4", self.directory / "run")
        stored = {"profile": "run/profile.db"}
        mass = self.report("fields", **stored)["rows"][0]
        self.assertEqual((mass["name"], mass["offset"]), ("mass", 24))
        self.assertEqual(self.rows("sharing", **stored)["counters"]["sharing"], "false")
        before = self.report("heap", **stored)
        (self.directory / "run/profile.db").unlink()
        after = self.report("heap")  # Its binaries are gone.
        for key in ("samples", "overhead"):
            self.assertEqual(after["run"][key], before["run"][key])
        for report in (before, after):
            self.assertEqual([row["leaked_bytes"] for row in report["rows"][:2]],
                             [128 << 20, 24 << 20])

    def test_schema_5_and_its_records_still_open(self):
        """The sample is a trace of `mpi_waits.c 0.3 late_sender barrier` on three ranks, and then
        of `openmp_waits.c 0.1` in rank 0."""
        shutil.copytree(TESTS / "formats/5", self.directory / "run")
        for profile in ("run/profile.db", "run"):
            [pair] = self.report("matrix", profile=profile)["rows"]
            self.assertEqual([pair[key] for key in ("from_rank", "to_rank", "bytes")], [0, 1, 4])
            waits = {row["pattern"]: row for row in self.report("waits", profile=profile)["rows"]}
            self.assertAlmostEqual(waits["late_sender"]["seconds"], 0.3, delta=0.03)
            self.assertAlmostEqual(waits["idle_threads"]["seconds"], 0.1, delta=0.01)
            self.assertEqual(len(self.report("topology", profile=profile)["rows"]), 3)
            (self.directory / "run/profile.db").unlink()

    def test_schema_6_and_its_repeats_still_open(self):
        """The sample is the mean of `three_parts.c 1` and `three_parts.c 2`."""
        sample = TESTS / "formats/6"
        self.assertAlmostEqual(self.rows("functions", profile=sample)["solve"]["weight"], 0.45,
                               delta=0.03)
        self.assertIn("mean of 2 runs", self.stallprof("diff", sample, sample).stdout)

    def test_every_view_opens_every_schema(self):
        usage = self.stallprof("report", "--help").stdout
        views = re.search(r"--view \S*\{(.*?)\}", usage)[1].split(",")
        self.assertIn("fields", views)
        for sample in sorted((TESTS / "formats").iterdir()):
            shutil.copy(sample / "profile.db", self.directory)
            for view in views:
                report = self.report(view, profile="profile.db")
                self.assertTrue(report["rows"] or report["notes"], (sample.name, view))


@unittest.skipUnless(ON_X86, "where timer samples land is known on x86-64 only")
class Demo(Case):
    def test_first_screen_names_the_list_and_the_fix(self):
        screen = self.stallprof("run", BUILD / "examples/particles", env={"COLUMNS": "500"}).stderr
        self.assertRegex(screen, r"\n data .*\n new_particle < make_plasma < main ")
        self.assertRegex(screen, r"\n code .*\n kinetic_energy, loop at particles.c:\d+ ")
        self.assertIn("blocks of 40 bytes", screen)
