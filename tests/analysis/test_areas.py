"""Areas of interest, on a program whose split of time is known."""

from tests.harness import Case

MINE = """[SCF]
functions = ["ITERATE"]
[start]
functions = "set_up"
[integrals]
tags = ["integrals"]
[output]
units = [12]
"""
THEIRS = """[areas.integrals]
paths = ["*.txt"]
[areas.Scaling]
functions = ["norm*"]
[areas.all]
files = ["programs/areas.f90"]
[areas.some]
lines = ["areas.f90:36-37 in areas"]
"""


class Areas(Case):
    def write(self, name, text):
        (self.directory / name).write_bytes(text.encode())
        return ["--areas", name]

    def test_each_kind_of_entry_gets_its_time_and_files_combine(self):
        self.record("-e", "time@f250", self.build("areas.f90", "-O0"))
        files = self.write("mine.toml", MINE) + self.write("theirs.toml", THEIRS)
        report = self.report("areas", *files)
        self.assertEqual([note for note in report["notes"] if ".toml" in note], [])
        rows = {row["name"]: row for row in report["rows"]}
        for name, seconds in (("SCF", 0.2), ("start", 0.1), ("integrals", 0.3), ("Scaling", 0.1),
                              ("all", 0.6), ("some", 0.3), ("output", 0)):
            self.assertAlmostEqual(rows[name]["inclusive_seconds"], seconds, delta=0.03, msg=name)
        self.assertAlmostEqual(rows["Scaling"]["share"],
                               self.rows("functions")["spinning::normalise"]["total"])
        self.assertEqual([rows[name]["io_bytes"] for name in ("output", "integrals", "SCF")],
                         [8000, 8000, 0])
        self.assertEqual(rows["all"]["serial_seconds"], rows["all"]["inclusive_seconds"])

        nested = self.write("nested.toml", MINE + '[inner]\nfunction = "normalise"')
        self.assertAlmostEqual(self.rows("areas", *nested)["integrals"]["exclusive_seconds"], 0.2,
                               delta=0.03)
        saved = self.write("saved.toml", "\ufeff" + MINE.upper().replace("\n", "\r\n\r\n"))
        self.assertEqual(self.rows("areas", *saved)["SCF"]["share"], rows["SCF"]["share"])

    def test_a_starting_file_has_the_tree_under_a_function(self):
        self.record(self.build("phases.c"), "0.4")
        self.stallprof("areas", "run", "--function", "main", "--depth", "1", "-o", "start.toml")
        rows, functions = self.rows("areas", "--areas", "start.toml"), self.rows("functions")
        self.assertLessEqual({"main", "heavy", "light"}, set(rows))
        self.assertNotIn("helper", rows)
        for name, row in rows.items():
            self.assertAlmostEqual(row["share"], functions[name]["total"])
        self.assertIn("heavy", self.stallprof("report", "run", "--areas", "start.toml").stdout)
        self.stallprof("areas", "run", "-o", "start.toml", status=1)

    def test_serial_and_parallel_time_are_told_apart(self):
        self.record(self.build("../faults/serial_part.c", "-fopenmp"),
                    env={"OMP_WAIT_POLICY": "passive"})
        rows = self.rows("areas", *self.write("a.toml", '[alone]\nfunctions = ["prepare"]\n'
                                                        '[team]\nfunctions = ["main._omp_fn*"]'))
        self.assertEqual((rows["alone"]["parallel_seconds"], rows["team"]["serial_seconds"]),
                         (0, 0))
        self.assertGreater(rows["alone"]["serial_seconds"], rows["team"]["parallel_seconds"])

    def test_stale_entries_and_bad_files_are_told(self):
        self.record(self.build("areas.f90", "-O0"))
        stale = """[old]
functions = ["normalize", "printf"]
files = ["area.f90"]
lines = ["areas.f90:12-14 in set_up", "areas.f90:40-400"]
tags = ["integral"]
units = [13]
"""
        notes = [note for note in self.report("areas", *self.write("old.toml", stale))["notes"]
                 if note.startswith("old.toml")]
        for note, pattern in zip(notes, [
                ":2: .*'normalize' .*nearest", ":3: .*areas.f90", ":4: .*in spinning::spin",
                ":4: .*last line, 47", ":5: .*nearest names are: integrals", ":6: .*'13'"],
                strict=True):
            self.assertRegex(note, pattern)
        for text, message in (("[a]\nfunctons = 'f'", ":2: .*\n.*'functions'"),
                              ("[a]\nlines = ['a.c:9-3']", ":2: .*not a range"),
                              ("[a]\nunits = ['six']", "whole numbers"), ("[a]", "nothing in it"),
                              ("functions = ['f']", "not under an area"), ("", "no area")):
            result = self.stallprof("report", "run", *self.write("bad.toml", text), status=2)
            self.assertRegex(result.stderr, message)
