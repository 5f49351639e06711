"""A simulation's counts, against Cachegrind's and against what the programs imply."""

import json
import os
import re
import shutil
import signal

from tests.harness import INCLUDE, STALLPROF, TESTS
from tests.simulate.simulation import CPU_FLAGS, MACHINE, SimulationCase

UNFUSED_LOOPS = ["-O3", "-fno-loop-unroll-and-jam"]
QUERY = """CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 20000)
SELECT i, i * 7919 % 10007 AS k, printf('%080d', i) AS text FROM n;
CREATE INDEX by_k ON t(k, text); SELECT count(DISTINCT text) FROM t GROUP BY k % 3;"""


class AgainstCachegrind(SimulationCase):
    def test_misses_and_instructions_agree(self):
        programs = {"layouts": [self.build("layouts.c")],
                    "product": [self.build("matrix_product.c"), 240, 1],
                    "sqlite": ["sqlite3", ":memory:", QUERY]}
        for name, command in programs.items():
            with self.subTest(name):
                theirs = self.execute(
                    "valgrind", "--tool=cachegrind", "--cache-sim=yes", "--I1=32768,8,64",
                    "--D1=32768,8,64", "--LL=1048576,16,64", "--cachegrind-out-file=/dev/null",
                    *command).stderr.replace(",", "")
                self.simulate(*command, output=f"{name}.run")
                ours = self.rows("summary", profile=f"{name}.run")
                for key, label in (("l1_misses", "D1 +misses"), ("l2_misses", "LLd misses"),
                                   ("instructions", "I +refs")):
                    expected = int(re.search(label + r": +(\d+)", theirs)[1])
                    self.assertAlmostEqual(ours[key]["value"], expected, delta=0.01 * expected)


class Flips(SimulationCase):
    def test_a_matrix_product_has_two_for_each_term_however_it_is_built(self):
        builds = {"scalar": ["-fno-tree-vectorize"], "x87": ["-mfpmath=387", "-fno-tree-vectorize"],
                  "avx2": ["-O3", "-mavx2"], "fma": ["-O3", "-mavx2", "-mfma"]}
        for name, flags in builds.items():
            if name in ("avx2", "fma") and name not in CPU_FLAGS:
                continue
            with self.subTest(name):
                self.simulate(self.build("matrix_product.c", *flags), 67, 1, output=name)
                self.assertEqual(self.counts("functions", "flips", profile=name)["multiply"],
                                 2 * 67 ** 3)

    def test_intensity_counts_a_vector_operand_once(self):
        if "fma" not in CPU_FLAGS:
            self.skipTest("this CPU has no FMA")
        self.simulate(self.build("matrix_product.c", *UNFUSED_LOOPS, "-mfma"), 256, 1)
        # Eight operations for two loads and a store, with a little more around the inner loop.
        self.assertAlmostEqual(self.rows("functions")["multiply"]["intensity"], 8 / 3, delta=0.1)
        metrics = self.rows("metrics")
        self.assertEqual(metrics["intensity"]["source"], "simulated")
        self.assertIsNone(metrics["mflips"]["value"])

    def test_merged_with_a_sampled_run_it_gives_the_kernels_own_rate(self):
        command = [self.build("matrix_product.c", "-O3"), 128, 300]
        own = float(self.record("-e", "time@f1000", "-m", "none", *command, output="timed").stdout)
        notes = self.report("metrics", profile="timed")["notes"]
        self.assertIn("stallprof simulate", " ".join(notes))
        self.simulate(*command, output="counted", machine='[L1]\nsize = "32KiB"')
        self.stallprof("merge", "-o", "run", "counted", "timed")
        self.assertAlmostEqual(self.rows("functions")["multiply"]["mflips"], own, delta=0.1 * own)
        self.assertAlmostEqual(self.rows("metrics")["mflips"]["value"], own, delta=0.2 * own)
        self.assertIn("MFLIP/s", self.stallprof("report", "run").stdout)

    def test_a_part_gives_no_rate_for_the_whole(self):
        command = [self.build("matrix_product.c"), 64, 1]
        self.record(*command, output="timed")
        self.simulate("--function", "multiply", *command, output="counted")
        self.stallprof("merge", "-o", "run", "timed", "counted")
        self.assertIn("only a part", self.rows("metrics")["mflips"]["reason"])


class Attribution(SimulationCase):
    def test_each_store_has_its_bucket_its_callers_and_its_thread(self):
        program = self.build("kinds_of_data.cpp", INCLUDE)
        self.simulate(program, machine=MACHINE + '[L3]\nsize = "8MiB"\n[TLB]\nentries = 64')
        report = self.report("data", "--event", "stores", "--function", "store")
        self.assertEqual({row["name"]: row["weight"] for row in report["rows"]}, {
            "by_calloc < main": 101, "by_realloc < main": 102, "by_new < main": 103,
            "by_reuse < main": 104, "by_mmap < main": 105, "by_memalign < main": 106,
            "scratch in with_large_frame": 107, "own_bytes (thread-local)": 2 * 108, "head": 109,
            "first_flag": 110, "second_flag": 111, "shared_bytes": 2000 + 201 + 202 + 203})
        self.assertEqual((report["run"]["simulated"], report["run"]["processes"]), (True, 2))
        self.assertEqual({row["name"]: row["bytes"] for row in report["rows"]}["by_realloc < main"],
                         1 << 20)
        folded = self.stallprof("export", "run", "--to", "folded", "--event", "stores", "--data",
                                "shared_bytes").stdout
        for path in (r"main;afterwards;store 203", r"main;in_child;store 202",
                     r"main;[^ ]*raise;[^ ]*on_signal;store 201",
                     r"main;descend;descend;store 1999"):
            self.assertRegex(folded, rf"(?m)^_start;[^ ]*;{path}$")
        threads = self.levels("--function", "in_thread", "--data", "shared_bytes")
        self.assertEqual([threads[level]["misses"] for level in ("L1", "L2", "L3")],
                         [2 * 1008, 2 * 1008, 1008])
        self.assertEqual(self.counts("data", "stores", "--region", "named")["head"], 109)
        self.assertIsNone(self.rows("regions")["named"]["inclusive_seconds"])

        self.simulate("--region", "named", program, output="part")
        part = self.counts("data", "stores", "--function", "store", profile="part")
        self.assertEqual(part, {"head": 109})

    def test_the_cache_view_adds_up_and_a_part_has_the_counts_that_it_has_in_the_whole(self):
        program = self.build("probed.c")
        machine = MACHINE + "[TLB]\nentries = 16\nlatency = 30\n[RAM]\nlatency = 100"
        self.simulate(program, machine=machine)
        rows = {row["level"]: row for row in self.report("cache")["rows"]
                if (row["function"], row["data"]) == ("F", "A")}
        keys = ("accesses", "loads", "stores", "hits", "misses", "cold_misses", "memtime")
        self.assertEqual([rows["L1"][key] for key in keys], [6144, 6144, 0, 0, 6144, 2048, 0])
        self.assertEqual([rows["L2"][key] for key in keys],
                         [6144, 6144, 0, 4096, 2048, 2048, 4096 * 14 + 2048 * 100])
        self.assertAlmostEqual(rows["TLB"]["misses"], 3 * 32, delta=3)
        self.assertEqual(sum(level["memtime"] for level in self.levels().values()),
                         self.rows("summary")["memtime"]["value"])
        self.simulate("--function", "G", program, machine=machine, output="part")
        self.assertEqual(self.levels(profile="part"), self.levels("--function", "G"))
        self.assertEqual(self.levels(profile="part")["L1"]["misses"], 0)

    def test_every_view_export_and_comparison_takes_it(self):
        self.simulate(self.build("probed.c"))
        views = re.search(r"--view :\{(.*?)\}", self.stallprof("report", "--help").stdout)[1]
        for view in views.split(","):
            self.assertEqual(self.report(view)["view"], view)
            self.stallprof("report", "run", "--view", view)
        self.simulate("./probed", output="larger", machine='[L1]\nsize = "256KiB"')
        rows = json.loads(self.stallprof("diff", "run", "larger", "--view", "cache-data",
                                         "--format", "json").stdout)["rows"]
        self.assertIn(("L1: A", 6144, 2048), [(r["name"], r["before"], r["after"]) for r in rows])
        self.stallprof("export", "run", "--to", "pprof", "-o", "run.pb.gz")
        self.stallprof("view", "run")

    def test_schema_7_and_its_records_still_open(self):
        """The sample is probed.c, with `transpose A row=8` and `on Load for A do count`."""
        shutil.copytree(TESTS / "formats/7", self.directory / "run")
        for profile in ("run/profile.db", "run"):
            self.assertEqual(self.rows("probes", profile=profile)["probe1"]["count"], 6144)
            misses = self.rows("what-if", profile=profile)["l1_misses"]
            self.assertEqual(misses["what_if"], "transpose A row=8")
            self.assertAlmostEqual(misses["baseline"] - misses["predicted"], 6144 - 256, delta=300)
            (self.directory / "run/profile.db").unlink()


class Programs(SimulationCase):
    def test_streams_status_and_signals_are_the_programs(self):
        result = self.simulate("sh", "-c", "cat; echo oops >&2; exit 7", input="text", status=7)
        self.assertEqual((result.stdout, result.stderr), ("text", "oops\n"))
        self.simulate("sh", "-c", "kill -9 $$", output="killed", status=-signal.SIGKILL)
        self.assertGreater(self.rows("summary", profile="killed")["loads"]["value"], 10000)
        self.simulate("./absent", output="none", status=127)

    def test_a_signal_to_the_launcher_ends_the_program_and_keeps_the_counts(self):
        process = self.start_command(
            STALLPROF, "simulate", "-q", "-o", "run", "sh", "-c", "echo up; while :; do :; done")
        process.stdout.readline()
        os.kill(process.pid, signal.SIGTERM)
        self.assertEqual(process.wait(), -signal.SIGTERM)
        self.assertGreater(self.rows("summary")["instructions"]["value"], 100000)
        self.assertRegex(" ".join(self.report("cache")["notes"]), r"L1 \d+ KiB.*TLB")

    def test_clangs_dwarf_5_and_a_static_program_have_their_names(self):
        for name, flags, compiler in (("clang", ["-gdwarf-5"], "clang"),
                                      ("static", ["-static"], None)):
            program = self.build("matrix_product.c", "-w", *flags, compiler=compiler)
            self.assertEqual(self.simulate(program, 10, 1, output=name).stderr, "")
            rows = self.report("data", "--event", "loads", profile=name)["rows"]
            self.assertLessEqual({"left", "right", "product"}, {row["variable"] for row in rows})

    def test_avx_512_is_named_with_its_place(self):
        program = self.build("matrix_product.c", "-O3", "-mavx512f", "-mprefer-vector-width=512")
        result = self.simulate(program, 64, 1, status=125)
        self.assertRegex(result.stderr, r"(?s)AVX-512 instruction in \w+ \(matrix_product.c:\d+\)"
                                        r".*-mno-avx512f")

    def test_a_bad_machine_is_refused_before_the_program_starts(self):
        cases = [('[L1]\nsize = "33000"\nways = 8', r":1: .*does not divide.*\n.*32 KiB"),
                 ('[L1]\nsize = "32KiB"\nline = 48', "no power of two"),
                 ("[L1]\nways = 8", "has no size"), ("", "has no cache"),
                 ('[L1]\nsize = "32KiB"\nways = 0', r":3: ways cannot be '0'"),
                 ('[L1]\nsize = "32KiB"\nwyas = 8', "Did you mean 'ways'"),
                 ('[L1]\nsize = "32KiB"\nprefetch = "next"', "none, stream, stride, both"),
                 ("[TLB]\nentries = 66\nways = 4", "66 entries")]
        for machine, message in cases:
            result = self.simulate("touch", "ran", machine=machine, status=125)
            self.assertRegex(result.stderr, message)
            self.assertEqual([path.name for path in self.directory.iterdir()], ["machine.toml"])
