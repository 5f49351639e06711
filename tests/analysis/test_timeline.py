"""What a trace holds besides MPI and OpenMP: regions, I/O, values, counters and load."""

from tests.harness import INCLUDE, Case


class Timeline(Case):
    def test_events_and_load_follow_the_programs_phases(self):
        self.record("--trace", self.build("timeline.c", INCLUDE))
        events = {row["call"]: row for row in self.report("trace")["rows"]}
        self.assertEqual(list(events),
                         ["compute", "fill", "nanosleep", "save", "open", "write", "close"])
        self.assertGreaterEqual(events["compute"]["seconds"], 0.299)
        write = events["write"]
        self.assertEqual((write["path"], write["bytes"], write["link"]),
                         (str(self.directory.resolve() / "saved.dat"), 1234, "file_written"))

        def series(name, start=0.0, end=1e9):
            rows = self.report("timeline", "--from", f"{start:f}", "--until", f"{end:f}")["rows"]
            return [row["value"] for row in rows if row["name"] == name]

        filled, napped = events["nanosleep"]["time"], events["save"]["time"]
        self.assertEqual(series("phase"), [1, 2, 3])
        self.assertEqual(series("phase", end=filled), [1])
        self.assertLess(max(series("resident_memory", end=events["fill"]["time"] - 0.02)), 16e6)
        self.assertGreater(max(series("resident_memory", filled, napped)), 64 << 20)
        self.assertGreater(max(series("cpu_load", end=filled)), 0.3)
        self.assertLess(min(series("cpu_load", filled, napped)), 0.05)
        self.assertGreater(max(series("minor_faults", events["fill"]["time"])), 0)
        self.assertGreater(min(series("free_memory")), 0)

    def test_counters_are_given_for_each_interval(self):
        self.need_perf_events()
        self.record("--trace", "-m", "software", self.build("timeline.c", INCLUDE))
        counters = [row for row in self.report("timeline")["rows"] if row["kind"] == "counter"]
        self.assertGreater(len({row["time"] for row in counters}), 5)
        faults = sum(row["value"] for row in counters if row["name"] == "minor_faults")
        self.assertTrue(0 < faults <= self.rows("metrics")["page_faults"]["value"], faults)
