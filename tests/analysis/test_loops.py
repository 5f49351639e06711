"""Loops, access patterns and annotated source, on programs whose source gives the answers."""

import os
import re
import shutil
import unittest
from pathlib import Path

from tests.harness import ON_X86, TESTS, Case

SHAPES = TESTS / "programs/loop_shapes.c"
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()


def marks(source, kinds):
    """Yields the line, kind and value of each comment `KIND: VALUE` that ends a line of code."""
    for number, text in enumerate(source.read_text().splitlines(), 1):
        if mark := re.search(rf"\S +(?://|!) ({kinds}): (.*)", text):
            yield number, mark[1], mark[2]


def pattern_of(row):
    return f"strided by {row['stride']}" if row["pattern"] == "strided" else row["pattern"]


@unittest.skipUnless(ON_X86, "the vector widths and flags are those of x86-64")
class Loops(Case):
    def profile(self, source, *flags, compiler=None):
        self.need_perf_events()
        shutil.rmtree(self.directory / "run", ignore_errors=True)
        self.record("-e", "time@f4000", self.build(source.name, *flags, compiler=compiler))

    def check_patterns(self, source, strides_in_registers=True):
        rows = self.report("accesses")["rows"]
        expected = list(marks(source, "load|store"))
        self.assertTrue(expected)
        for line, kind, patterns in expected:
            if not strides_in_registers and patterns == "strided by 40":
                patterns = "strided by None"
            here = [row for row in rows if (row["line"], row["kind"]) == (line, kind)]
            # GCC 14 moves an odd first turn out of the loop.
            found = {pattern_of(row) for row in here if row["name"] == here[0]["name"]}
            self.assertEqual(found - {"fixed"}, set(patterns.split(", ")), f"line {line}")

    def loop_at(self, mark, source=SHAPES):
        line = next(line for line, _, value in marks(source, "loop") if value == mark)
        return next(row for row in self.report("loops")["rows"] if row["line"] == line)

    def test_patterns_in_every_build(self):
        levels = [["-O0"], ["-O2"], ["-O3", "-march=native"]]
        for compiler, flags in [(c, flags) for c in ("gcc", "clang") for flags in levels]:
            with self.subTest(compiler=compiler, flags=flags):
                self.profile(SHAPES, *flags, compiler=compiler)
                self.check_patterns(SHAPES, strides_in_registers=flags != ["-O0"])

    def test_fortran_order_of_loops(self):
        source = TESTS / "programs/loop_order.f90"
        for level in ("-O1", "-O2"):
            with self.subTest(level):
                self.profile(source, level, "-fno-inline")
                self.check_patterns(source)

    def test_inlined_library_loops_go_by_the_line_that_called_them(self):
        source = TESTS / "programs/library_loops.cpp"
        for compiler in ("g++", "clang++"):
            with self.subTest(compiler):
                self.profile(source, compiler=compiler)
                self.check_patterns(source)
                self.assertIn("Mass", self.loop_at("cells", source)["function"])

    def test_nesting_and_static_counts(self):
        self.profile(SHAPES, "-O1")
        inner, outer, triad = map(self.loop_at, ["inner", "outer", "triad"])
        self.assertEqual((inner["nesting"], inner["parent"]), (2, outer["name"]))
        self.assertEqual((outer["nesting"], outer["parent"]), (1, None))
        self.assertAlmostEqual(outer["total"], outer["self"] + inner["total"])
        self.assertEqual(triad["name"], f"triad, loop at loop_shapes.c:{triad['line']}")
        self.assertEqual((triad["last_line"], triad["callers"]), (triad["line"] + 1, "main"))
        counts = [triad[f"static_{key}"] for key in ("flops", "loads", "stores", "bytes")]
        self.assertEqual((counts, triad["vector"]), ([2, 2, 1, 24], "scalar"))
        self.assertAlmostEqual(triad["static_flops_per_access"], 2 / 3)

    def test_vector_width(self):
        widths = [(128, ["-mno-avx"])] + [(256, ["-mavx2", "-mfma"])] * HAS_AVX2
        for bits, flags in widths:
            self.profile(SHAPES, "-O3", *flags)
            triad = self.loop_at("triad")
            self.assertEqual(triad["vector_bits"], bits)
            self.assertAlmostEqual(triad["static_flops_per_access"], 2 * bits / 64 / 3)

    def test_stripped_code_has_loops_by_address(self):
        self.need_perf_events()
        program = self.build(SHAPES.name, "-O1")
        listing = self.execute("objdump", "--disassemble=masses", program).stdout
        jumps = [(int(at, 16), int(to, 16)) for at, to in
                 re.findall(r"^ *(\w+):.*\tjne +(\w+) <", listing, re.M)]
        [header] = [to for at, to in jumps if to < at]
        self.execute("strip", program)
        self.record("-e", "time@f4000", program)
        [row] = [row for row in self.report("loops")["rows"] if row["address"] == hex(header)]
        self.assertTrue(row["name"].endswith(f", loop at {header:#x}"), row["name"])
        self.assertEqual((row["line"], row["pattern"], row["stride"]), (None, "strided", 96))

    def test_from_data_to_loops_and_from_code_to_data(self):
        self.profile(SHAPES, "-O1")
        [row] = [row for row in self.report("loops", "--data", "particles")["rows"] if row["self"]]
        self.assertEqual((row["function"], row["callers"]), ("masses", "main"))
        rows = self.report("data", "--function", "gather")["rows"]
        self.assertLessEqual({row["name"] for row in rows if row["kind"] == "static"},
                             {"a", "picks", "sink"})
        self.assertIn("particles", self.rows("data", "--function", "masses"))


@unittest.skipUnless(ON_X86, "where samples land is known on x86-64 only")
class AnnotatedSource(Case):
    def setUp(self):
        super().setUp()
        self.source = self.directory / "src/chase.c"
        self.source.parent.mkdir()
        shutil.copy(TESTS / "kernels/chase.c", self.source)
        self.text = self.source.read_text()
        self.execute("gcc", "-O2", "-g", self.source, "-o", "chase")
        self.record("./chase")

    def listing(self, **environment):
        return self.stallprof("report", "run", "--view", "lines", "--function", "kernel",
                              env={"COLUMNS": "160"} | environment).stdout

    def test_listing_follows_the_source_however_it_is_saved(self):
        rows = self.report("lines", "--function", "kernel")["rows"]
        self.assertIn("->next", rows[0]["text"])
        self.assertEqual(rows[0]["text"], self.text.splitlines()[rows[0]["line"] - 1])
        self.assertGreater(rows[0]["self"], 0.3)
        clean = self.listing()
        self.assertRegex(clean, rf"\d% .* {rows[0]['line']} +{re.escape(rows[0]['text'].strip())}")

        times = self.source.stat()
        self.source.write_bytes(b"\xef\xbb\xbf" + self.text.replace("\n", " \r\n").encode())
        self.assertIn("was saved after the run began", self.listing())
        os.utime(self.source, ns=(times.st_atime_ns, times.st_mtime_ns))
        self.assertEqual(self.listing(), clean)

        moved = self.source.parent.rename(self.directory / "moved")
        self.assertIn("Set STALLPROF_SOURCE_PATH", self.listing())
        self.assertEqual(self.listing(STALLPROF_SOURCE_PATH=f"/nowhere:{moved}"), clean)

        (moved / "chase.c").write_text("\x1b[2J\n" * 200)
        self.assertNotIn("\x1b", self.listing(STALLPROF_SOURCE_PATH=str(moved)))
        os.truncate(moved / "chase.c", 33 << 20)
        self.assertIn("more than 32 MiB", self.listing(STALLPROF_SOURCE_PATH=str(moved)))
