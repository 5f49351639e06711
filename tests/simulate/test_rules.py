"""What-ifs, against the programs really rewritten; and probes, against what a program implies."""

from tests.harness import INCLUDE
from tests.simulate.simulation import MACHINE, SimulationCase

CHANGES = {
    "transposed": "transpose grid",
    "columns": "pad padded by 64",
    "weigh": "split particles",
    "look_up": "reorder records as key, value",
    "pair_up": "interleave xs and ys",
    "read_cells": "pack new_cell",
    "read_lines": "align new_line to 64",
}


def each(option, rules):
    return [word for rule in rules for word in (option, rule)]


class WhatIfs(SimulationCase):
    def predictions(self, number, *filters):
        rows = self.report("what-if", *filters)["rows"]
        return {row["name"]: row for row in rows if row["number"] == number}

    def test_each_prediction_is_what_the_rewritten_program_gives(self):
        self.simulate(*each("--what-if", CHANGES.values()), self.build("layouts.c"))
        self.simulate(self.build("layouts.c", "-DREWRITTEN", output="other"), output="rewritten")
        for number, (kernel, rule) in enumerate(CHANGES.items(), 1):
            with self.subTest(rule):
                real = self.levels("--function", kernel, profile="rewritten")["L1"]["misses"]
                row = self.predictions(number, "--function", kernel)["l1_misses"]
                self.assertEqual(row["what_if"], rule)
                self.assertAlmostEqual(row["predicted"], real, delta=0.03 * real)
                self.assertGreater(row["baseline"], 1.3 * real)

    def test_another_cache_is_that_machine(self):
        program = self.build("probed.c")
        self.simulate("--what-if", "CACHE l1 size=256KiB, ways=4; cache RAM latency=7", program)
        other = MACHINE.replace('"32KiB"\nways = 8', '"256KiB"\nways = 4') + "[RAM]\nlatency = 7"
        self.simulate(program, output="other", machine=other)
        real = self.levels("--function", "F", "--data", "A", profile="other")
        rows = self.predictions(1, "--function", "F", "--data", "A")
        self.assertEqual((rows["l1_misses"]["predicted"], rows["memtime"]["predicted"]),
                         (2048, real["L1"]["memtime"] + real["L2"]["memtime"]))

    def test_a_fortran_array_has_its_own_order(self):
        self.simulate("--what-if", "transpose TABLE", self.build("layouts.f90", "-O1"))
        row = self.predictions(1, "--data", "table")["l1_misses"]
        self.assertAlmostEqual(row["baseline"], 64 * 1024, delta=10)
        self.assertAlmostEqual(row["predicted"], 64 * 1024 / 8, delta=10)

    def test_a_change_that_cannot_be_made_predicts_nothing(self):
        result = self.simulate(*each("--what-if", ["split xs", "reorder records as mass"]),
                               self.build("layouts.c"))
        self.assertRegex(result.stderr, r"what-if 1 leaves xs as it is: .*structs")
        self.assertRegex(result.stderr,
                         r"no field is called 'mass' in record.*\n.*key, text, value")
        self.assertEqual({row["predicted"] for row in self.report("what-if")["rows"]}, {None})


class Probes(SimulationCase):
    def firings(self, *rules, **options):
        self.simulate(*each("--probe", rules), self.build("probed.c"), **options)
        return [row["count"] for row in self.report("probes")["rows"]]

    def test_the_papers_five_rules_call_their_handler(self):
        conditions = ["funcEntry in F", "(Load for A) or (Store for A)", "(ExInstructions == 1000)",
                      "L1Miss for A in F", "L1Miss for A in F and (L1Misses for A in F > 1000)"]
        library = self.build("probe_handlers.c", "-shared", "-fPIC", INCLUDE, output="handlers.so")
        rules = each("--probe", [f"on {condition} do call myHandler" for condition in conditions])
        result = self.simulate("--probe-library", library.name, *rules, self.build("probed.c"))
        calls, last = zip(*(line.split(" ", 1) for line in result.stdout.splitlines()))
        expected = [3, 6144 + 100, 1, 6144, 6144 - 1000]
        self.assertEqual([int(count) for count in calls], expected)
        self.assertEqual([row["count"] for row in self.report("probes")["rows"]], expected)
        self.assertEqual((last[0], last[1], last[4]), ("F||0|0", "G|A|8|0", "F|A|8|1"))
        self.assertEqual(self.counts("data", "probe2", "--function", "G"), {"A": 100})

    def test_events_and_counters_combine(self):
        cases = {"funcExit in F": 3, "L1Hit for A": 100, "L2Miss for A": 2048,
                 "L2Hit for A in main": 4096, "Access for A and not Load": 100,
                 "Load for A and funcEntries in F == 2": 2048, "Loads for A >= 3K": 1,
                 "Load for B or Loads for A == 5": 51, "Load in F and not (Load for A)": 3,
                 "load FOR 'B' && !store": 50, "Store for A and Stores for A <= 10": 10}
        self.assertEqual(self.firings(*(f"on {case} do count" for case in cases)),
                         list(cases.values()))

    def test_collection_is_switched_and_paths_are_printed(self):
        result = self.simulate(*each("--probe", ["on funcEntries in F == 3 do activate, print",
                                                 "on funcExit in F do deactivate"]),
                               self.build("probed.c"))
        self.assertRegex(result.stderr, r"^stallprof: probe 1: entry to F \(probed.c:\d+\) < main "
                                        r"\(probed.c:\d+\) < .*_start\n$")
        loads = self.counts("data", "loads")
        self.assertEqual((loads["A"], loads.get("B")), (2048, None))

    def test_an_error_points_at_its_column_before_the_program_starts(self):
        program = self.build("layouts.c")
        cases = [("--probe", "on L1Mis for grid do count", 4, "nearest names are: L1Miss"),
                 ("--probe", "on Load for gird do count", 13, "nearest names are: grid"),
                 ("--probe", "on Load in colums do count", 12, "nearest names are: columns"),
                 ("--probe", "on (Load or Store do count", 19, "Close the bracket"),
                 ("--probe", "on L1Miss > 5 do count", 4, "has the plural"),
                 ("--probe", "on L3Miss do count", 4, "has no L3"),
                 ("--probe", "on Loads > many do count", 12, "whole number"),
                 ("--probe", "on Load", 8, "the rule ends"),
                 ("--probe", "on Load do call absent", 17, "--probe-library"),
                 ("--probe", "on " + "(" * 40 + "Load", 37, "32 deep"),
                 ("--what-if", "transpos grid", 1, "nearest names are: transpose"),
                 ("--what-if", "split particles by mas", 20, "nearest names are: mass"),
                 ("--what-if", "align grid to 48", 15, "power of two"),
                 ("--what-if", "cache L1 ways=7", 7, "does not divide"),
                 ("--function", "wiegh", 1, "nearest names are: weigh"),
                 ("--region", "solve", 1, "stallprof_region_begin")]
        for option, rule, column, message in cases:
            with self.subTest(rule):
                error = self.simulate(option, rule, program, status=125).stderr
                self.assertIn(f"{option}, column {column}: ", error)
                self.assertEqual(error.splitlines()[1:3], [f"  {rule}", " " * (column + 1) + "^"])
                self.assertIn(message, error)
                self.assertFalse((self.directory / "run").exists())

    def test_a_name_that_never_turns_up_is_told(self):
        result = self.simulate("--probe", "on Load for A in nowhere do count", "env",
                               self.build("probed.c"))
        self.assertIn("Going on", result.stderr)
        self.assertIn("no function is called 'nowhere'", self.notes())
        self.assertNotIn("'A'", self.notes())
