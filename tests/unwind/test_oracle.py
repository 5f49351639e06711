"""The walker against libunwind, on the stacks of real programs."""

import sys

from tests.harness import BUILD, TESTS, Case

JOIN = ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 600000) "
        "SELECT count(DISTINCT printf('%x', i * i % 99991)) FROM n")
RECORDS = ("import json, time\n"
           "for _ in range(20): json.loads(json.dumps([[i, time.time()] for i in range(20000)]))")


class Oracle(Case):
    def test_real_programs_give_the_same_stacks(self):
        programs = {
            "g++": ["g++", "-O2", "-c", "-include", "regex", "-include", "iostream",
                    TESTS / "programs/containers.cpp"],
            "python": [sys.executable, "-c", RECORDS],
            "sqlite": ["sqlite3", ":memory:", JOIN],
            "xz": ["xz", "-k", "-c", "-6", BUILD / "bin/stallprof"],
        }
        for name, command in programs.items():
            with self.subTest(name):
                counts = self.directory / name
                self.execute(*command, env={"LD_PRELOAD": str(BUILD / "tests/libwalker_oracle.so"),
                                            "ORACLE_OUTPUT": str(counts)})
                rows = [map(int, line.split()) for line in counts.read_text().splitlines()]
                stacks, equal, complete, frames = map(sum, zip(*rows))
                print(f"{name}: {equal} of {stacks} stacks equal, {frames} frames")
                self.assertGreater(stacks, 10)
                # The two guess differently in the few instructions that have no unwind table.
                self.assertLessEqual(stacks - min(equal, complete), 1 + stacks // 200)
