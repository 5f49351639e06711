"""OpenMP through libgomp's hooks and through OMPT, against what the programs measure themselves."""

import re
import shutil
from pathlib import Path

from tests.harness import INCLUDE, TESTS, Case


def line_of(mark, source="openmp.c"):
    lines = (TESTS / "programs" / source).read_text().splitlines()
    return 1 + next(i for i, line in enumerate(lines) if re.search(f"(//|!) {mark}$", line))


class OpenMpCase(Case):
    def measure(self, *command, output="run", **options):
        """Record a run, and return the figures that the program printed."""
        printed = self.record(*command, output=output, **options).stdout
        return {key: float(value) for key, value in map(str.split, printed.splitlines())}

    def regions(self, *arguments, **options):
        """By line; the serial part has None."""
        return {row["line"]: row for row in self.report("openmp", *arguments, **options)["rows"]}

    def threads(self, **options):
        return {row["number"]: row for row in self.report("openmp-threads", **options)["rows"]}

    def assert_near(self, value, expected):
        self.assertAlmostEqual(value, expected, delta=0.02 + 0.1 * expected)


class Scenes:
    """What must hold for every runtime."""

    def setUp(self):
        super().setUp()
        self.program = self.build("openmp.c", "-fopenmp", INCLUDE, compiler=self.compiler)

    def test_every_form_of_region_is_counted_at_its_line(self):
        alone = self.execute(self.program, "forms").stdout
        self.assertEqual(self.record(self.program, "forms").stdout, alone)
        regions = self.regions()
        del regions[None]
        counts = {"static": 7, "dynamic": 5, "ordered": 4, "sections": 3, "tasks": 2, "alone": 6}
        self.assertEqual(
            {line: (Path(row["file"]).name, row["count"], row["threads"])
             for line, row in regions.items()},
            {line_of(mark): ("openmp.c", count, 1 if mark == "alone" else 2)
             for mark, count in counts.items()})

    def test_imbalance_barriers_and_idle_time_whether_threads_spin_or_sleep(self):
        for policy in ("active", "passive"):
            own = self.measure(self.program, "imbalance", output=policy,
                               env={"OMP_WAIT_POLICY": policy})
            regions = self.regions(profile=policy)
            region = regions[line_of("uneven")]
            self.assert_near(region["seconds"], own["parallel"])
            self.assert_near(region["barrier_seconds"], own["wait0"] + own["wait1"])
            self.assertEqual(region["wait_seconds"], region["barrier_seconds"])
            self.assertAlmostEqual(region["imbalance"], (1 - own["work1"] / own["work0"]) / 2,
                                   delta=0.03)
            self.assertGreaterEqual(regions[None]["seconds"], own["serial"])
            threads = self.threads(profile=policy)
            worker = threads[1]
            self.assertEqual(threads[0]["idle_seconds"], 0)
            self.assert_near(worker["barrier_seconds"], own["wait1"])
            self.assertGreaterEqual(worker["idle_seconds"], own["serial"])
            self.assert_near(worker["seconds"] - worker["wait_seconds"], own["work1"])
            of_worker = self.regions("--thread", worker["tid"], profile=policy)[line_of("uneven")]
            self.assertEqual(of_worker["count"], 2)
            self.assertAlmostEqual(of_worker["wait_seconds"], worker["barrier_seconds"])

    def test_first_screen_names_the_regions_own_code_and_its_waits(self):
        screen = self.stallprof("run", "-o", "run", self.program, "imbalance",
                                env={"OMP_WAIT_POLICY": "active", "COLUMNS": "500"}).stderr
        self.assertRegex(screen, r"% OpenMP wait.*\nparallel +load balance")
        self.assertRegex(screen, "OpenMP threads (are idle|wait .* at openmp.c:)")
        self.assertNotRegex(screen, r"\n .* libg?omp")

    def test_locks_and_critical_sections_are_apart(self):
        for output, options in (("run", ()), ("traced", ("--trace",))):
            own = self.measure(*options, self.program, "locks", output=output)
            region = self.regions(profile=output)[line_of("locks")]
            self.assert_near(region["lock_seconds"], own["lock"])
            self.assert_near(region["critical_seconds"], own["critical"])

    def test_tasks_that_run_in_a_barrier_are_work(self):
        own = self.measure(self.program, "tasks")
        region = self.regions()[line_of("tasking")]
        self.assert_near(region["work_seconds"], own["work"])
        self.assertLess(region["wait_seconds"], 2 * region["seconds"] - 0.9 * own["work"])

    def test_workers_lie_under_the_path_that_opened_their_region(self):
        self.record(self.program, "paths")
        regions = self.regions()
        self.assertEqual([(regions[line_of(mark)]["count"], regions[line_of(mark)]["nested"])
                          for mark in ("outer", "inner")], [(1, False), (4, False)])
        workers = [row for row in self.report("openmp-threads")["rows"] if row["number"] == 1]
        callers = set()
        for worker in workers:
            folded = self.stallprof("export", "run", "--to", "folded", "--thread", worker["tid"])
            for path in re.findall(r".*;Compute\b", folded.stdout):
                names = [name for name in path.split(";") if not re.search("omp_fn|outlined", name)]
                callers.add(";".join(names[names.index("main"):]))
        self.assertEqual(callers, {f"main;Paths;{caller};Inner;Compute"
                                   for caller in ("FromLeft", "FromRight", "FromOuter")})
        blocks = [row for row in self.report("heap")["rows"] if "Inner" in row["site"]]
        self.assertEqual(sum(row["bytes"] for row in blocks if row["bytes"] >= 1 << 20) >> 20, 8)
        for row in blocks:
            self.assertIn("main", row["site"])

    def test_region_that_is_killed_counts_so_far(self):
        own = self.measure(self.program, "killed", status=-9)
        region = self.regions()[line_of("killed")]
        self.assertEqual(region["count"], 1)
        self.assertGreaterEqual(region["seconds"], own["slept"])
        self.assertGreater(region["barrier_seconds"], own["slept"] / 2)

    def test_pauses_are_left_out(self):
        own = self.measure(self.program, "paused")
        self.assertEqual(self.regions()[line_of("brief")]["count"], 2)
        worker = self.threads()[1]
        self.assert_near(worker["seconds"] - worker["wait_seconds"], own["work"])


class Libgomp(Scenes, OpenMpCase):
    compiler = "gcc"


class Libomp(Scenes, OpenMpCase):
    compiler = "clang"


class OpenMpGuests(OpenMpCase):
    def guest(self, macro, *flags, **options):
        options.setdefault("output", macro.lower())
        return self.build("openmp_guests.c", f"-D{macro}", *flags, **options)

    def test_fortran(self):
        own = self.measure(self.build("openmp.f90", "-fopenmp"))
        self.assertEqual(own["total"], 3 * 5050)
        regions = self.regions()
        self.assertEqual(regions[line_of("loop", "openmp.f90")]["count"], 3)
        self.assert_near(regions[line_of("locks", "openmp.f90")]["lock_seconds"], own["lock"])

    def test_region_that_is_started_and_ended_by_two_calls(self):
        self.assertEqual(self.record(self.guest("SPLIT", "-lgomp")).stdout, "12\n")
        region = self.rows("openmp")["Body"]
        self.assertEqual((region["count"], region["threads"]), (4, 3))

    def test_gcc_code_on_llvms_runtime_is_counted_once(self):
        program = self.build("openmp.c", "-fopenmp", INCLUDE, "-Wl,-z,now")
        runtime = self.execute("clang", "-print-file-name=libomp.so.5").stdout.strip()
        (self.directory / "libgomp.so.1").symlink_to(runtime)
        own = self.measure(program, "imbalance", env={"LD_LIBRARY_PATH": str(self.directory)})
        (region,) = [row for row in self.regions().values() if row["count"]]
        self.assertEqual(region["count"], 2)
        self.assert_near(region["barrier_seconds"], own["wait0"] + own["wait1"])

    def test_libraries_that_come_later_keep_their_own_runtimes(self):
        host = self.guest("HOST", "-ldl")
        shared = ("-fopenmp", "-shared", "-fPIC")
        plain = self.guest("PLUGIN", *shared)
        # A renamed copy, as a Python wheel has.
        renamed = self.guest("PLUGIN", *shared, "-Wl,-rpath,$ORIGIN", output="renamed")
        runtime = self.directory / "libgomp-a.so"
        shutil.copy(self.execute("gcc", "-print-file-name=libgomp.so.1").stdout.strip(), runtime)
        for file in (renamed, runtime):
            file.write_bytes(file.read_bytes().replace(b"libgomp.so.1\0", b"libgomp-a.so\0"))
        llvm = self.guest("PLUGIN", *shared, compiler="clang", output="llvm")
        self.assertEqual(self.record(host, plain, renamed, llvm).stdout, "0 0 0\n2\n3\n4\n")
        self.assertIn("OpenMP runtime could not be followed", self.notes())
        region = self.regions()[line_of("plugin", "openmp_guests.c")]
        self.assertEqual((region["count"], region["threads"]), (1, 4))

    def test_users_own_tool_goes_first(self):
        tool = self.guest("TOOL", "-shared", "-fPIC")
        ways = {"named": ((), {"OMP_TOOL_LIBRARIES": str(tool)}),
                "linked": (("-Wl,--no-as-needed", tool), {}),
                "inside": (("-DTOOL", TESTS / "programs/openmp_guests.c"), {})}
        for way, (flags, env) in ways.items():
            program = self.build("openmp.c", *flags, "-fopenmp", INCLUDE, compiler="clang")
            printed = self.record(program, "tasks", output=way, env=env).stdout
            self.assertIn("the tool saw a region", printed, way)
            self.assertIn("OpenMP runtime could not be followed", self.notes(profile=way))
