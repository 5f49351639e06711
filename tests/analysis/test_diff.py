"""`diff`, on programs whose times are known by construction."""

import json
import re
import shutil

from tests import mpi
from tests.harness import TESTS, Case


class DiffCase(Case):
    def diff(self, before, after, *arguments, **options):
        command = ["diff", before, after, "--format", "json", *arguments]
        return json.loads(self.stallprof(*command, **options).stdout)

    def marked(self, *arguments):
        return {row["name"]: row for row in self.diff(*arguments)["rows"] if row["significant"]}


class Changes(DiffCase):
    def test_a_doubled_function_is_marked_alone(self):
        program = self.build("three_parts.c")
        self.record("-e", "time@f250", program, "1", output="before")
        self.record("-e", "time@f250", program, "2", output="after")
        [(name, row)] = self.marked("before", "after").items()
        self.assertEqual(name, "solve")
        self.assertAlmostEqual(row["change"], 1, delta=0.25)
        self.assertAlmostEqual(row["before"], 0.3, delta=0.04)
        self.assertAlmostEqual(self.diff("before", "after")["total"]["after"], 0.9, delta=0.06)
        self.assertAlmostEqual(self.marked("after", "before")["solve"]["change"], -0.5, delta=0.1)
        self.assertRegex(self.stallprof("diff", "before", "after").stdout,
                         r"\n solve .* \+\d+% +\*")

        failed = self.stallprof("diff", "before", "after", "--fail-above", "20", status=3)
        self.assertRegex(failed.stderr, r"solve grew from 0\.\d+ s to 0\.\d+ s")
        self.stallprof("diff", "before", "after", "--fail-above", "200%")
        self.stallprof("diff", "after", "before", "--fail-above", "0")

    def test_at_most_2_of_20_comparisons_with_itself_mark_anything(self):
        program = self.build("three_parts.c")
        for run in range(7):
            self.record(program, output=str(run))
        pairs = [(str(one), str(other)) for one in range(7) for other in range(one)][:20]
        self.assertLessEqual(sum(bool(self.marked(*pair)) for pair in pairs), 2)

    def test_code_is_matched_across_a_rebuild_under_another_name(self):
        self.record("-e", "time@f250", self.build("three_parts.c"), output="before")
        edited = self.build("three_parts.c", "-DEDITED", output="renamed")
        self.record("-e", "time@f250", edited, "2", output="after")
        for view in ("functions", "lines", "loops"):
            [row] = self.marked("before", "after", "--view", view).values()
            self.assertRegex(row["name"], "^solve")
            self.assertEqual(row["module"], "renamed")
            self.assertGreater(row["line"], 500)
            self.assertAlmostEqual(row["change"], 1, delta=0.3, msg=view)
        tree = self.marked("before", "after", "--view", "tree")
        self.assertEqual(tree["solve"]["depth"], tree["main"]["depth"] + 1)
        self.assertNotIn("assemble", tree)

    def test_a_renamed_copy_with_no_symbols_is_matched_by_address(self):
        stripped = self.build("three_parts.c", "-s")
        self.record(stripped, output="before")
        self.record(shutil.copy(stripped, self.directory / "other"), output="after")
        largest = max(self.diff("before", "after")["rows"], key=lambda row: row["after"])
        self.assertRegex(largest["name"], r"^other\+0x")
        self.assertAlmostEqual(largest["change"], 0, delta=0.25)

    def test_repeats_tell_a_steady_change_from_an_unsteady_program(self):
        program = self.build("three_parts.c")
        for name, factors in {"base": (1, 1, 1), "up": (1.6, 1.6, 1.6),
                              "wild": (0.3, 1, 3.5)}.items():
            runs = [f"{name}{i}" for i in range(len(factors))]
            for run, factor in zip(runs, factors):
                self.record("-e", "time@f250", program, factor, output=run)
            self.stallprof("merge", "--mean", "-o", name, *runs)
        self.assertEqual(list(self.marked("base", "up")), ["solve"])
        self.assertEqual(self.marked("base", "wild"), {})  # The two have one mean.


class EveryView(DiffCase):
    def test_a_run_equals_itself_in_every_view_and_schemas_compare(self):
        usage = self.stallprof("diff", "--help").stdout
        views = re.search(r"--view \S*\{(.*?)\}", usage)[1].split(",")
        old, new = TESTS / "formats/3/profile.db", TESTS / "formats/5/profile.db"
        with_rows = set()
        for view in views:
            for sample in (old, new, TESTS / "formats/7/profile.db"):
                rows = self.diff(sample, sample, "--view", view)["rows"]
                self.assertEqual({(row["change"], row["significant"]) for row in rows} -
                                 {(0, False)}, set(), view)
                with_rows |= {view} if rows else set()
            self.assertEqual(self.diff(old, new, "--view", view)["view"], view)
        self.assertLessEqual(set(views) - with_rows, {"regions", "placement", "areas", "calls"})
        waits = self.diff(old, new, "--view", "waits")["rows"][0]
        self.assertEqual((waits["before"], waits["significant"]), (None, False))

    def test_bad_input_names_the_cause(self):
        sample = TESTS / "formats/5/profile.db"
        for arguments, status, words in [
                ([sample], 2, "AFTER"), ([sample, "absent"], 1, "absent"),
                ([sample, sample, "--fail-above", "much"], 2, "not a percentage"),
                ([sample, sample, "--view", "metrics", "--fail-above", "5"], 2, "metric"),
                ([sample, sample, "--function", "no such"], 1, "no function"),
                ([TESTS / "formats/1/profile.db", sample, "--event", "page-faults"], 1,
                 "5: this run did not sample")]:
            self.assertIn(words, self.stallprof("diff", *arguments, status=status).stderr)


class Scaling(DiffCase):
    def test_the_loss_from_a_late_rank_is_waiting(self):
        program = mpi.build(self, "openmpi", "uneven_ranks.c")
        mpi.run(self, "openmpi", 1, program, output="one")
        for name, flags in {"three": [], "traced": ["--trace"]}.items():
            mpi.run(self, "openmpi", 3, *flags, program, output=name)
            rows = self.diff("one", name, "--view", "scaling")["rows"]
            parts = {row["name"]: row for row in rows}
            self.assertAlmostEqual(parts["waiting"]["difference"], 1, delta=0.4)
            self.assertTrue(parts["waiting"]["significant"])
            self.assertLess(parts["communication"]["difference"], parts["waiting"]["after"] / 2)
        self.assertRegex(self.stallprof("diff", "one", "three").stdout, r"\n waiting .*\*")
        whole, each = (self.diff("one", "three", *flag)["total"] for flag in ([], ["--per-rank"]))
        self.assertEqual(whole["before"], each["before"])
        self.assertAlmostEqual(whole["after"], 3 * each["after"])
