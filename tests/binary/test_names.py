"""Names, files and lines, against the source text and binutils."""

import re

from tests.harness import TESTS, Case


def line_marked(mark):
    lines = (TESTS / "programs/inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(mark))


class Names(Case):
    def inlined(self, *flags, version=0, **options):
        return self.build("inlined.c", f"-DVERSION={version}", *flags, **options)

    def check_lines(self, **options):
        rows = self.rows("lines", **options)
        hot = self.report("lines", **options)["rows"][0]
        self.assertEqual((hot["name"], hot["line"]), ("inner", line_marked("hot line")))
        self.assertEqual(hot["file"], str(TESTS / "programs/inlined.c"))
        self.assertEqual(rows["outer"]["line"], line_marked("call line"))

    def test_inlined_frames_of_each_compiler_and_format(self):
        for index, (compiler, flag) in enumerate([("gcc", "-gdwarf-4"), ("gcc", "-gsplit-dwarf"),
                                                  ("gcc", "-no-pie"), ("clang", "-gdwarf-5")]):
            with self.subTest(compiler=compiler, flag=flag):
                self.record(self.inlined(flag, compiler=compiler), output=f"run{index}")
                self.check_lines(profile=f"run{index}")

    def test_separate_debug_file_by_build_id(self):
        program = self.inlined("-Wl,--build-id=0xabcdef0123456789")
        (self.directory / "debug/.build-id/ab").mkdir(parents=True)
        self.execute("objcopy", "--only-keep-debug", program,
                     "debug/.build-id/ab/cdef0123456789.debug")
        self.execute("strip", program)
        self.record(program)
        self.check_lines(env={"STALLPROF_DEBUG_PATH": str(self.directory / "debug")})

    def test_separate_debug_file_by_link(self):
        program = self.inlined("-Wl,--build-id=none")
        self.execute("objcopy", "--only-keep-debug", program, "symbols")
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=symbols", program)
        self.record(program)
        self.check_lines()

    def test_stripped_function_is_named_by_its_own_start(self):
        program = self.inlined("-rdynamic", "-fno-toplevel-reorder")
        start = re.search(r"^0*(\w+) t outer$", self.execute("nm", program).stdout, re.M)[1]
        self.execute("strip", program)
        self.record(program)
        self.assertEqual(self.report("functions")["rows"][0]["name"], f"inlined+0x{start}")

    def test_changed_binary_is_noticed(self):
        for build_id in ("sha1", "none"):
            with self.subTest(build_id=build_id):
                self.record(self.inlined(f"-Wl,--build-id={build_id}"), output=build_id)
                self.inlined(f"-Wl,--build-id={build_id}", version=1)
                self.assertIn("has changed since the run", self.notes(profile=build_id))
                self.assertFalse(self.rows("functions", profile=build_id).keys()
                                 & {"inner", "outer", "main"})
