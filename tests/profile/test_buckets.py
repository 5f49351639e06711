"""Real programs whose costly data is known."""

import re
import unittest
from pathlib import Path

from tests.harness import ON_X86, TESTS, Case


class PageFaults(Case):
    def faults(self, program, *options, **environment):
        self.need_perf_events()
        self.record(*options, "-e", "page-faults@1", program, env=environment)
        report = self.report("data", "--event", "page-faults")
        self.assertEqual(report["run"]["lost"], 0)
        return {row["name"]: row for row in report["rows"]}

    def test_each_array_gets_exactly_its_pages(self):
        rows = self.faults(self.build("touch_pages.c"), "-e", "time")
        for name in ["malloc_1000", "calloc_200", "aligned_400", "realloc_500",
                     "posix_memalign_600", "mmap_700", "forked_800"]:
            row = rows[f"{name} < main"]
            pages = int(name.rpartition("_")[2])
            self.assertEqual((row["kind"], row["samples"], row["weight"]), ("heap", pages, pages))
        row = rows["global_300"]
        self.assertEqual((row["kind"], row["samples"], row["bytes"]), ("static", 300, 300 * 4096))
        wrapped = re.compile(r"wrapped_150_and_250 < main \(touch_pages.c:\d+\)")
        self.assertEqual([row["samples"] for name, row in rows.items() if wrapped.fullmatch(name)],
                         [250, 150])
        self.assertGreaterEqual(rows["array in stack_90"]["samples"], 89)
        self.assertRegex(rows["mmap_700 < main"]["site"], r"^mmap_700 \(touch_pages.c:\d+\) < main")
        callers = self.rows("functions", "--event", "page-faults", "--data", "global_300")
        self.assertEqual(callers["touch"]["samples"], 300)

    def test_period_and_frequency_keep_the_total(self):
        self.need_perf_events()
        program = self.build("touch_pages.c")
        for rate, delta in [("7", 14), ("f5000", 500)]:
            self.record("-e", f"page-faults@{rate}", program, output=rate)
            rows = self.report("data", profile=rate)["rows"]
            self.assertAlmostEqual(sum(row["weight"] for row in rows), 5000, delta=150 + delta)
            self.assertLess(sum(row["samples"] for row in rows), 2500)

    def test_interval_of_equal_weights_is_the_binomial_one(self):
        self.need_perf_events()
        self.record("-e", "page-faults@7", self.build("touch_pages.c"))
        report = self.report("data")
        share, samples = report["rows"][0]["share"], report["run"]["samples"]
        self.assertAlmostEqual(report["rows"][0]["share_error"],
                               1.96 * (share * (1 - share) / samples) ** 0.5, delta=0.0005)

    def test_no_heap_leaves_only_static_data(self):
        rows = self.faults(self.build("touch_pages.c"), "--no-heap")
        self.assertEqual(rows["global_300"]["samples"], 300)
        self.assertNotIn("heap", {row["kind"] for row in rows.values()})

    def check_containers(self, program, **environment):
        rows = self.faults(program, **environment)
        for method in ("Resize", "Label", "Own", "FromPool"):
            self.assertAlmostEqual(rows[f"mesh::Grid::{method} < main"]["bytes"], 16 << 20, delta=8)

    def test_names_look_through_containers(self):
        self.check_containers(self.build("containers.cpp"))

    def test_names_look_through_containers_built_by_clang(self):
        self.check_containers(self.build("containers.cpp", compiler="clang++"))

    def test_operator_new_of_another_allocator_is_tracked(self):
        self.check_containers(self.build("containers.cpp", "-O0"), LD_PRELOAD="libjemalloc.so.2")

    def test_fortran_data(self):
        rows = self.faults(self.build("fields.f90", "-O1", "-fno-inline"))
        sizes = {name: row["bytes"] // 4096 for name, row in rows.items() if row["samples"] > 90}
        self.assertEqual(sizes.pop("/scratch/"), 100)
        self.assertEqual(sizes.pop("ocean::depth"), 200)
        self.assertEqual(sorted(sizes.values()), [300, 400])
        for name in sizes:
            self.assertTrue(name.startswith("ocean::spin_up < model"), name)


@unittest.skipUnless(ON_X86, "where timer samples land is known on x86-64 only")
class Kernels(Case):
    def kernels(self, controls):
        """Builds each kernel or each control, and yields it with its header."""
        for source in sorted((TESTS / "kernels").iterdir()):
            header = dict(re.findall(r"^(?://|!) (\w+): (.*)", source.read_text(), re.M))
            if (header["culprit"] == "none") == controls:
                program = self.directory / f"{source.stem}.exe"
                self.execute("sh", "-c", header["build"],
                             env={"SRC": str(source), "OUT": str(program)})
                yield program, header

    def test_culprit_comes_first_at_the_defaults(self):
        for program, header in self.kernels(controls=False):
            with self.subTest(program.stem):
                self.record(program, output=program.stem, env={"OMP_WAIT_POLICY": "passive"})
                first = self.structures(profile=program.stem)[0]
                print(f"{program.stem:14} {first['share']:4.0%} {first['name']}")
                self.assertIn(header["culprit"], first["name"])
                self.assertGreater(first["share"], 0.25)
                screen = " ".join(self.stallprof("report", program.stem).stdout.split())
                self.assertIn(header.get("screen", "spent waiting for"), screen)
                if "pattern" in header:
                    loops = self.report("loops", "--data", first["name"], profile=program.stem)
                    self.assertIn(header["pattern"], loops["rows"][0]["accesses"].split(";")[0])
                    self.assertIn(header["pattern"], screen.replace(",", ""))

    def test_stalled_stores_go_to_the_array_that_fills_the_buffer(self):
        self.need_perf_events()
        self.record("-e", "time@f1000", self.build("../kernels/strided_store.c"))
        rows = self.rows("data", "--function", "kernel")
        self.assertGreater(rows["make_matrix < main"]["share"], 0.5)
        victims = [rows.get(f"make_{name} < main", {"share": 0}) for name in ("journal", "copy")]
        self.assertLess(sum(row["share"] for row in victims), 0.05)

    def test_cached_part_of_a_large_table_is_not_blamed_through_a_vector_gather(self):
        self.need_perf_events()
        flags = Path("/proc/cpuinfo").read_text().split()
        variants = [flag for flag in ("avx2", "avx512f") if flag in flags]
        if not variants:
            self.skipTest("this CPU has no gather instructions")
        for flag in variants:
            program = self.build("vector_gather.c", f"-m{flag}")
            for entries, least, most in [(1 << 10, 0, 0.05), (1 << 24, 0.5, 1)]:
                with self.subTest(flag=flag, entries=entries):
                    run = f"{flag}-{entries}"
                    self.record("-e", "time@f10000", program, entries, output=run)
                    table = self.rows("data", "--function", "gather", profile=run)["table"]
                    self.assertGreater(table["unfiltered_share"], 0.3)
                    self.assertTrue(least <= table["share"] <= most, table["share"])

    def record_control(self, program, output):
        """Return the share of its time that it does lose to memory on this machine: what it takes
        beyond the same work on data that fits the cache."""
        def seconds(run, *size):
            result = self.record("-e", "time@f1000", program, *size, output=run)
            return float(result.stdout.split()[-1])
        large = seconds(output)
        if "stream" not in program.name:
            return 0
        return max(1 - seconds(f"{output}-small", "small") / large, 0)

    def test_unrolled_stream_is_judged_as_a_whole(self):
        self.need_perf_events()
        program = self.build("../kernels/stream_product.c", compiler="clang")
        lost = self.record_control(program, "run")
        self.assertLess(self.rows("data", "--function", "kernel")["make_factors < main"]["share"],
                        0.03 + lost)

    def test_controls_blame_nothing(self):
        self.need_perf_events()
        for program, _ in self.kernels(controls=True):
            with self.subTest(program.stem):
                lost = self.record_control(program, program.stem)
                most = max((row["share"] for row in self.structures(profile=program.stem)),
                           default=0)
                print(f"{program.stem:14} {most:5.1%}")
                self.assertLessEqual(most, 0.05 + lost)
                advice = self.report("advice", profile=program.stem)["rows"]
                self.assertEqual([row for row in advice if row["data"] is not None], [])

    def test_idle_list_is_never_blamed_alone(self):
        program = self.build("two_lists.c")
        for idle, run in [(1, 1), (3, 1), (15, 1), (1, 100), (1, 1 << 21)]:
            with self.subTest(idle=idle, run=run):
                self.record(program, idle, run, output=f"{idle}-{run}")
                rows = self.structures(profile=f"{idle}-{run}")
                self.assertIn("make_walked", rows[0]["name"])
                self.assertEqual(rows[0]["uncertain"], "make_idle" in rows[0]["name"])
                self.assertEqual(rows[0]["uncertain"], run < 1000)
                self.assertLess(sum(row["share"] for row in rows
                                    if "make_idle" in row["name"] and not row["uncertain"]), 0.02)
