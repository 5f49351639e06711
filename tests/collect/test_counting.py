"""`run --count`, by uprobes and by hardware breakpoints."""

from tests.harness import Case


class Counting(Case):
    def count(self, source, *arguments):
        result = self.record(*arguments, env={"STALLPROF_COUNT_BY": source}, status=None)
        if "cannot count calls" in result.stderr:
            self.skipTest(result.stderr)
        self.assertEqual(result.returncode, 3, result.stderr)
        rows = self.rows("calls")
        if rows["rare"]["source"] != source:
            self.skipTest("exact uprobes need root and Linux 6.12")
        return result, rows

    def check_counts(self, source):
        names = [word for name in ("rare", "often", "never", "getsid")
                 for word in ("--count", name)]
        result, rows = self.count(source, *names, self.build("called.c"), "busy")
        self.assertEqual({name: row["count"] for name, row in rows.items() if row["exact"]},
                         {"rare": 3000, "never": 0, "getsid": 77})
        self.assertTrue(rows["often"]["throttled"])
        self.assertTrue(0 < rows["often"]["count"] < int(result.stdout))
        self.assertGreater(rows["often"]["seconds"], 0.3)

    def test_uprobes_count_threads_children_and_libraries_and_give_up_a_hot_function(self):
        self.check_counts("uprobe")

    def test_breakpoints_do_the_same(self):
        self.check_counts("breakpoint")

    def test_uprobes_follow_a_script(self):
        program = self.build("called.c")
        _, rows = self.count("uprobe", "--count", f"rare@{program}", "sh", "-c",
                             "./called; ./called")
        self.assertEqual(rows["rare"]["count"], 6000)

    def test_a_name_that_cannot_be_counted_is_refused_before_the_start(self):
        program = self.build("called.c")
        for name, message in (("raer", "nearest names are: rare"), ("strlen", "different CPUs")):
            self.assertIn(message, self.record("--count", name, program, status=125).stderr)
        self.assertFalse((self.directory / "run").exists())
