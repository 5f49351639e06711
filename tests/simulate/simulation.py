"""What the tests of `stallprof simulate` share."""

import unittest
from pathlib import Path

from tests.harness import BUILD, Case

MACHINE = """[L1]
size = "32KiB"
ways = 8
line = 64
latency = 4
[L2]
size = "1MiB"
ways = 16
line = 64
latency = 14
"""
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()


@unittest.skipUnless((BUILD / "lib/stallprof/valgrind").is_dir(), "the Valgrind tool was not built")
class SimulationCase(Case):
    def simulate(self, *arguments, output="run", machine=MACHINE, **options):
        (self.directory / "machine.toml").write_text(machine)
        return self.stallprof("simulate", "-q", "-o", output, "--machine", "machine.toml",
                              *arguments, **options)

    def levels(self, *filters, **options):
        """The sums of the cache view, by level and key."""
        sums = {}
        for row in self.report("cache", *filters, **options)["rows"]:
            level = sums.setdefault(row["level"], {})
            for key, value in row.items():
                if isinstance(value, int):
                    level[key] = level.get(key, 0) + value
        return sums

    def counts(self, view, event, *filters, **options):
        rows = self.report(view, "--event", event, *filters, **options)["rows"]
        return {row["name"]: row["weight"] for row in rows}
