"""The user's own names and fields, on programs that say what each should be."""

import random
import re
import struct
import unittest

from tests.harness import INCLUDE, ON_X86, TESTS, Case

PAGE = 4096
FRESH_BLOCKS = {"MALLOC_MMAP_THRESHOLD_": "65536"}


def record_faults(case, source, *flags, compiler=None):
    """Builds a program, records each of its page faults, and returns the run and the output."""
    run = f"run{len(list(case.directory.iterdir()))}"
    program = case.build(source, *flags, compiler=compiler, output=run + ".exe")
    return run, case.record("-e", "page-faults@1", program, output=run, env=FRESH_BLOCKS).stdout


class Variables(Case):
    def check(self, source, *builds, may_lack=()):
        self.need_perf_events()
        text = (TESTS / "programs" / source).read_text()
        expected = {int(pages): name for pages, name in re.findall(r"(?://|!) (\d+) (\S+)", text)}
        self.assertGreater(len(expected), 8)
        for compiler, *flags in map(str.split, builds):
            with self.subTest(compiler=compiler, flags=flags):
                run, _ = record_faults(self, source, *flags, compiler=compiler)
                found = {row["bytes"] // row["blocks"] // PAGE: row["variable"]
                         for row in self.structures(profile=run) if row["samples"] > 30}
                wrong = [f"{found.get(pages)} for {name}" for pages, name in expected.items()
                         if found.get(pages) not in (name, None if name in may_lack else name)]
                self.assertFalse(wrong)
        return run

    def test_pointers_and_members_in_c(self):
        run = self.check("held_blocks.c", "gcc -O0", "gcc -O3 -gdwarf-4 -no-pie -fno-pie",
                         "clang -O0 -gdwarf-4", "clang -O3", "gcc -O2 -foptimize-sibling-calls")
        for pattern, names in [("water->x", ["water->x"]), ("mass->row[]", ["mass->row[]"]),
                               ("*_table", ["file_table", "global_table"])]:
            rows = self.structures_of(run, "--data", pattern)
            self.assertEqual(sorted(row["variable"] for row in rows), names)

    def structures_of(self, run, *filters):
        return self.report("data", *filters, profile=run)["rows"]

    def test_containers_and_classes(self):
        self.check("held_blocks.cpp", "g++ -O2", "clang++ -O2")
        self.check("held_blocks.cpp", "g++ -O0", may_lack=("by_key", "queue"))

    def test_fortran(self):
        run = self.check("held_blocks.f90", "gfortran -O0", "gfortran -O3 -gdwarf-4",
                         "gfortran -O2 -fcheck=all")
        rows = self.structures_of(run, "--data", "/scratch/")
        self.assertEqual([row["name"] for row in rows], ["/scratch/ back", "/scratch/ front"])
        first = self.report("fields", "--data", "swarm", profile=run)["rows"][0]
        self.assertEqual((first["name"], first["offset"], first["element_bytes"], first["type"]),
                         ("mass", 24, 256, "particle"))

    def test_stacks_thread_locals_files_and_pools(self):
        self.need_perf_events()
        for compiler, *flags in map(str.split, ["gcc -O2", "gcc -O0", "clang -O2"]):
            with self.subTest(compiler=compiler, flags=flags):
                run, _ = record_faults(self, "other_memory.c", INCLUDE,
                                       "-fno-stack-clash-protection", *flags, compiler=compiler)
                rows = self.rows("data", profile=run)
                # Clang 19 does not say where an array of variable length is.
                dwarf = self.execute("readelf", "--debug-dump=info", run + ".exe").stdout
                late = "free_80" if re.search(r"DW_AT_location.*\n.*free_80|free_80\n(.*DW_AT.*\n)*"
                                              r".*DW_AT_location", dwarf) else "<stack>"
                for name, kind, pages in [
                        ("upper_60 in two_arrays", "stack", 60),
                        ("lower_70 in two_arrays", "stack", 70),
                        (f"{late} in sized_late", "stack", 80), ("lent_50 in lend", "stack", 50),
                        ("scratch_20 (thread-local)", "static", 2 * 19),
                        (str(self.directory / "mapped_100"), "mapping", 100),
                        ("cells_110", "heap", 110), ("edges_120", "heap", 120)]:
                    self.assertIn(name, rows)
                    self.assertEqual(rows[name]["kind"], kind)
                    self.assertAlmostEqual(rows[name]["samples"], pages, delta=2, msg=name)
                self.assertEqual(rows["upper_60 in two_arrays"]["bytes"], 60 * PAGE)
                self.assertEqual(rows["lent_50 in lend"]["source"], "estimated")
                variables = {row["variable"] for row in rows.values()}
                self.assertLessEqual({"upper_60", "scratch_20", "counts_90"}, variables)
                first = self.report("fields", "--data", "cells_110", profile=run)["rows"][0]
                self.assertEqual((first["name"], first["samples"]), ("heat", 110))

    def test_without_dwarf_only_symbols_name_things(self):
        self.need_perf_events()
        run, _ = record_faults(self, "held_blocks.c", "-g0")
        names = {row["variable"] for row in self.structures(profile=run) if row["samples"] > 30}
        self.assertEqual(names, {None, "global_table", "file_table"})
        run, _ = record_faults(self, "other_memory.c", INCLUDE, "-g0")
        self.assertAlmostEqual(self.rows("data", profile=run)["<stack> in two_arrays"]["samples"],
                               130, delta=2)

    def test_damaged_dwarf_still_gives_a_profile(self):
        self.need_perf_events()
        run, _ = record_faults(self, "struct_fields.cpp", "-Wl,--build-id")
        program = self.directory / (run + ".exe")
        sound = program.read_bytes()
        sections = list(debug_sections(sound))
        self.assertGreaterEqual(len(sections), 3)
        for seed in range(12):
            damaged = bytearray(sound)
            chance = random.Random(seed)
            start, size = sections[seed % len(sections)]
            for _ in range(1 + size // 200):
                damaged[start + chance.randrange(size)] = chance.randrange(256)
            program.write_bytes(damaged)
            (self.directory / run / "profile.db").unlink(missing_ok=True)
            self.assertGreater(len(self.structures(profile=run)), 5)


def debug_sections(image):
    """The offset and size of each section that holds types or places."""
    table, = struct.unpack_from("<Q", image, 40)
    count, names = struct.unpack_from("<HH", image, 60)
    headers = [struct.unpack_from("<IIQQQQ", image, table + 64 * i) for i in range(count)]
    for name, _, _, _, start, size in headers:
        if image.startswith((b".debug_info", b".debug_loc", b".debug_abbrev"),
                            headers[names][4] + name):
            yield start, size


class Fields(Case):
    def test_members_and_their_part_of_the_line(self):
        self.need_perf_events()
        for compiler, *flags in map(str.split, ["g++ -O0", "g++ -O2", "clang++ -O2 -gdwarf-4"]):
            with self.subTest(compiler=compiler, flags=flags):
                run, output = record_faults(self, "struct_fields.cpp", *flags, compiler=compiler)
                rows = {row["variable"]: row for row in self.report("fields", profile=run)["rows"]
                        if row["samples"] > 190}
                self.assertEqual(len(rows), len(output.splitlines()), rows.keys())
                for variable, name, offset, size, used in map(str.split, output.splitlines()):
                    row = rows[variable]
                    self.assertEqual((row["name"], row["offset"], row["element_bytes"]),
                                     (name, int(offset), int(size)))
                    if used != "-1":
                        self.assertAlmostEqual(row["line_used_share"], int(used) / 64, 2, name)
        data = {row["variable"]: row for row in self.structures(profile=run)}
        self.assertAlmostEqual(rows["particles"]["share"], data["particles"]["share"])
        only, = self.report("fields", "--data", "bodies", profile=run)["rows"]
        self.assertEqual((only["name"], only["share"]), ("speed.y", 1))

    def test_without_types_by_offset(self):
        self.need_perf_events()
        for compiler in ("g++", "clang++"):
            run, output = record_faults(self, "struct_fields.cpp", "-g0", compiler=compiler)
            found = {(row["name"], row["element_bytes"], row["type"])
                     for row in self.report("fields", profile=run)["rows"] if row["samples"] > 190}
            for line in output.splitlines()[:3]:
                _, _, offset, size, _ = line.split()
                self.assertIn((f"+{offset}", int(size), None), found)
            self.assertNotIn(8, {size for _, size, _ in found})

    def test_older_profile_says_why_it_has_none(self):
        report = self.report("fields", profile=TESTS / "formats/2/profile.db")
        self.assertEqual(report["rows"], [])
        self.assertIn("delete it", " ".join(report["notes"]))

    @unittest.skipUnless(ON_X86, "where timer samples land is known for x86-64 only")
    def test_timer_samples_name_the_hot_field_and_the_link(self):
        for kernel, expected in [("hot_field", ("p", "mass", 24, 256)),
                                 ("chase", ("dir[]", "next", 0, 40))]:
            run = f"{kernel}.run"
            self.record(self.build(f"../kernels/{kernel}.c"), output=run)
            first = self.report("fields", "--function", "kernel", profile=run)["rows"][0]
            keys = ("variable", "name", "offset", "element_bytes")
            self.assertEqual(tuple(first[key] for key in keys), expected)
            self.assertAlmostEqual(first["line_used_share"], 8 / min(expected[3], 64), 2)
