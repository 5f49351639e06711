"""The views of a trace: waits, their causes, and clocks."""

import math
import os
import re
import shutil
import sqlite3
from collections import defaultdict, namedtuple
from contextlib import closing

from tests import mpi
from tests.analysis import trace_blocks
from tests.harness import STALLPROF, Case

DELAY = 0.15

Scene = namedtuple("Scene", "pattern waiters late cause late_call", defaults=["nap", None])
SCENES = {
    "late_sender": Scene("late_sender", [1], 0, "crunch", "MPI_Send"),
    "late_receiver": Scene("late_receiver", [0], 1, late_call="MPI_Recv"),
    "late_post_of_receive": Scene("late_receiver", [0], 1, late_call="MPI_Irecv"),
    "wrong_order": Scene("wrong_order", [1], 0),
    "wait_for_two": Scene("late_sender", [0], 2),
    "wildcard": Scene("late_sender", [1], 0),
    "persistent": Scene("late_sender", [0], 2, late_call="MPI_Start"),
    "polling": Scene("late_sender", [1], 0),
    "probe": Scene("late_sender", [1], 2),
    "second_thread": Scene("late_sender", [1], 0),
    "barrier": Scene("wait_at_barrier", [0, 1], 2),
    "split_allreduce": Scene("wait_at_nxn", [0], 2),
    "non_blocking_allreduce": Scene("wait_at_nxn", [0, 2], 1, late_call="MPI_Iallreduce"),
    "broadcast": Scene("late_broadcast", [0, 2], 1),
    "reduce": Scene("early_reduce", [0], 2),
    "window_create": Scene("wait_at_create", [0, 2], 1),
    "window_fence": Scene("wait_at_fence", [1, 2], 0),
    "window_post": Scene("late_post", [0], 1, late_call="MPI_Win_post"),
    "window_wait": Scene("early_wait", [1], 0, late_call="MPI_Win_complete"),
    "window_lock": Scene("window_lock_contention", [1], 0, late_call="MPI_Win_unlock"),
    "window_free": Scene("wait_at_free", [0, 1], 2),
}
OPENMP_SCENES = {
    "explicit_barrier": Scene("openmp_barrier", [0], 1, "crunch"),
    "critical": Scene("lock_contention", [1], 0),
    "lock": Scene("lock_contention", [0], 1),
    "serial": Scene("idle_threads", [1], 0, "crunch"),
    "region_end": Scene("openmp_barrier", [1], 0),
}


def arrivals(output):
    """When the program itself saw each rank or thread arrive, by scene."""
    times = defaultdict(dict)
    for scene, who, time in re.findall(r"(\w+) (\d+) (\d+\.\d{6})", output):
        times[scene][int(who)] = float(time)
    return times


def in_scene(rows, scene):
    return [row for row in rows if re.search(rf"(^|< ){scene}\b", row["site"])]


def check_scenes(case, rows, times, scenes, who="rank"):
    for name, scene in scenes.items():
        for waiter in scene.waiters:
            with case.subTest(name, waiter=waiter):
                own = [row for row in in_scene(rows, name)
                       if row[who] == waiter and row["pattern"] == scene.pattern]
                case.assertTrue(own, in_scene(rows, name))
                delay = times[name][scene.late] - times[name][waiter]
                case.assertAlmostEqual(own[0]["seconds"], delay, delta=delay / 10)
                case.assertEqual(own[0][f"cause_{who}"], scene.late)
                case.assertRegex(own[0]["cause"], rf"\b{scene.cause}\b.*\b{name}\b")
                case.assertIn(name, own[0]["cause_site"])
                if scene.late_call:
                    case.assertEqual(own[0]["cause_call"], scene.late_call)


def check_balanced(case, report, times):
    """A busy machine can delay a thread for long. Only then may its scene have a row."""
    for name, scene in times.items():
        if max(scene.values()) - min(scene.values()) < 0.005:
            rows = in_scene(report["rows"], name)
            case.assertEqual([row for row in rows if row["seconds"] > DELAY / 3], [])
            if os.getloadavg()[0] < 1:
                case.assertEqual(rows, [])


def play(case, implementation, *arguments, options=(), ranks=3, **more):
    program = case.directory / f"mpi_waits-{implementation}"
    if not program.exists():
        mpi.build(case, implementation, "mpi_waits.c")
    run = mpi.run(case, implementation, ranks, "--trace", *options, program, *arguments, **more)
    return arrivals(run.stdout)


def some(*names):
    return {name: SCENES[name] for name in names}


class MpiPatterns(Case):
    def test_each_planted_delay_gets_its_pattern_length_and_cause(self):
        times = play(self, "openmpi", DELAY)
        rows = self.report("waits")["rows"]
        check_scenes(self, rows, times, SCENES)

        relayed, = (row for row in in_scene(rows, "chain") if row["rank"] == 2)
        self.assertEqual((relayed["cause_rank"], relayed["origin_rank"]), (1, 0))
        self.assertRegex(relayed["cause"], r"^waiting for rank 0: .*nap.*chain")
        self.assertEqual(len(in_scene(rows, "wait_for_two")), 1)
        self.assertEqual(in_scene(rows, "wrong_order")[0]["parent"], "late_sender")

        chosen = self.report("waits", "--rank", "1", "--function", "barrier")["rows"]
        self.assertEqual([(row["rank"], row["coordinates"], row["cause_coordinates"])
                          for row in chosen], [(1, "0,1", "0,2")])
        for place in self.report("topology")["rows"]:
            self.assertEqual((place["grid"], place["coordinates"]), ("1x3", f"0,{place['rank']}"))
            self.assertAlmostEqual(place["wait_seconds"], sum(
                row["seconds"] for row in rows if row["rank"] == place["rank"]))
        text = self.stallprof("report", "run", "--view", "waits").stdout
        self.assertRegex(text, r"\n all .*\n  mpi .*\n   point_to_point .*\n    late_sender .*\n"
                               r"     wrong_order ")

    def test_the_balanced_twin_gets_none(self):
        times = play(self, "openmpi", 0)
        report = self.report("waits")
        check_balanced(self, report, times)
        self.assertIn("A row must exceed", " ".join(report["notes"]))

    def test_mpich(self):
        scenes = some("late_sender", "late_receiver", "wrong_order", "barrier", "broadcast")
        times = play(self, "mpich", 2 * DELAY, *scenes)
        check_scenes(self, self.report("waits")["rows"], times, scenes)


class OpenMpPatterns(Case):
    def test_each_planted_delay_gets_its_pattern_and_the_twin_none(self):
        program = self.build("openmp_waits.c", "-fopenmp")
        passive = {"OMP_WAIT_POLICY": "passive"}
        times = arrivals(self.record("--trace", program, DELAY, env=passive).stdout)
        rows = self.report("waits")["rows"]
        first = self.report("threads")["rows"][0]["pid"]
        for row in rows:
            row |= {key: row[key] != first for key in ("thread", "cause_thread")}
        check_scenes(self, rows, times, OPENMP_SCENES, who="thread")

        times = arrivals(self.record("--trace", program, 0, output="twin", env=passive).stdout)
        check_balanced(self, self.report("waits", profile="twin"), times)


class Clocks(Case):
    scenes = some("late_receiver", "barrier", "broadcast")

    def events(self, profile, *options):
        """Each rank's MPI calls, in order, and the notes."""
        report = self.report("trace", *options, profile=profile)
        ranks = defaultdict(list)
        for row in report["rows"]:
            if row["call"].startswith("MPI_"):
                ranks[row["rank"]].append(row)
        return ranks, " ".join(report["notes"])

    def check_order(self, ranks):
        for sender, receiver in (0, 1), (1, 0):
            sends = [row for row in ranks[sender] if row["link"] == "send"]
            receives = [row for row in ranks[receiver] if row["link"] == "receive"]
            self.assertGreaterEqual(len(sends), 90)
            for send, receive in zip(sends, receives, strict=True):
                self.assertGreater(receive["time"] + receive["seconds"] + 1e-9, send["time"])

    def copy(self, name):
        return shutil.copy(self.directory / "run/profile.db", self.directory / name)

    def test_skewed_clocks_are_aligned_and_the_cost_of_tracing_is_subtracted(self):
        times = play(self, "openmpi", DELAY, "ping_pong", "late_receiver", "barrier", "ping_pong",
                     "broadcast", "ping_pong", env={"ROUNDS": "30"})
        true, _ = self.events("run")
        self.check_order(true)

        with self.subTest("offset and drift"):
            profile = self.copy("line.db")
            trace_blocks.skew(profile, 1, lambda t: 3600 + 1.02 * t, host="fast")
            trace_blocks.skew(profile, 2, lambda t: -0.25 + 0.999 * t, host="slow")
            aligned, notes = self.events(profile)
            self.check_order(aligned)
            for rank, error in (0, 0), (1, 0.002), (2, DELAY / 10):
                for was, now in zip(true[rank], aligned[rank], strict=True):
                    self.assertAlmostEqual(now["time"], was["time"], delta=error + 1e-4)
            moved_ms, ppm = re.search(r"([\d.]+) ms, with a drift of up to (\d+)", notes).groups()
            self.assertAlmostEqual(float(moved_ms), 3600e3, delta=1e3)
            self.assertAlmostEqual(float(ppm), 1e6 * 0.02 / 1.02, delta=5000)
            check_scenes(self, self.report("waits", profile=profile)["rows"], times, self.scenes)

        with self.subTest("a clock that no line fits, on the same host"):
            profile = self.copy("wave.db")
            trace_blocks.skew(profile, 1, lambda t: 0.05 + t + 0.004 * math.sin(20 * t))
            aligned, notes = self.events(profile)
            self.check_order(aligned)
            self.assertIn("clocks were aligned", notes)

        with self.subTest("compensation"):
            profile = self.copy("costly.db")
            with closing(sqlite3.connect(profile)) as database, database:
                database.execute("UPDATE traces SET event_cost_ns = 200")
            shown, notes = self.events(profile, "--compensate")
            self.check_order(shown)
            self.assertIn("200 ns was subtracted", notes)
            calls = len(self.report("trace", profile=profile)["rows"])
            gain = true[0][-1]["time"] - shown[0][-1]["time"]
            self.assertTrue(90 * 200e-9 < gain <= calls * 200e-9, gain)
            rows = self.report("waits", "--compensate", profile=profile)["rows"]
            check_scenes(self, rows, times, self.scenes)


class PartialTraces(Case):
    def test_without_a_trace_the_views_say_how_to_get_one(self):
        self.record("true")
        for view in "waits", "trace":
            self.assertIn("run --trace", self.stallprof("report", "run", "--view", view).stdout)
        self.stallprof("report", "run", "--compensate", status=2)

    def test_what_came_before_a_crash_counts_and_damage_is_reported(self):
        times = play(self, "openmpi", DELAY, "late_sender", "reduce", "crash", status=None)
        report = self.report("waits")
        check_scenes(self, report["rows"], times, some("late_sender", "reduce"))
        self.assertIn("before MPI_Finalize", " ".join(report["notes"]))

        def spoil(columns):
            columns[trace_blocks.SITE][-1] = 1 << 40
        profile = shutil.copy(self.directory / "run/profile.db", self.directory / "bad.db")
        trace_blocks.rewrite(profile, 1, spoil)
        for view in "waits", "trace":
            result = self.stallprof("report", profile, "--view", view, status=1)
            self.assertIn("a block of its trace is damaged", result.stderr)

        for path in self.directory.glob("run/rank2.*"):
            path.unlink()
        report = self.report("waits")
        check_scenes(self, report["rows"], times, some("late_sender"))
        self.assertIn("rank 2 of 3 is missing", " ".join(report["notes"]))

    def test_a_trace_counts_up_to_its_limit(self):
        times = play(self, "openmpi", DELAY, "late_sender", "ping_pong", "late_receiver", ranks=2,
                     options=["--trace-limit", "1"], env={"ROUNDS": "10000"})
        report = self.report("waits")
        check_scenes(self, report["rows"], times, some("late_sender"))
        self.assertEqual(in_scene(report["rows"], "late_receiver"), [])
        self.assertRegex(" ".join(report["notes"]), "reached its limit.*before MPI_Finalize")


class LongTraces(Case):
    def peak_bytes(self, rounds):
        """Of the analysis, on rounds of messages and collectives that a rank has with itself."""
        name = f"run{rounds}"
        play(self, "openmpi", 0, "soliloquy", ranks=2, output=name, env={"ROUNDS": str(rounds)})
        self.report("threads", profile=name)
        command = [STALLPROF, "report", self.directory / name, "--view", "waits"]
        # A child's peak starts from its parent's size, so the parent must be small.
        result = self.execute("/usr/bin/time", "-f", "%M", *command)
        return 1024 * int(result.stderr.split()[-1])

    def test_memory_does_not_grow_with_the_trace(self):
        self.need_plain_build()
        if not os.path.exists("/usr/bin/time"):
            self.skipTest("GNU time is not installed")
        # Two bytes for each further event would pass this, with SQLite's cache of 2 MB.
        self.assertLess(self.peak_bytes(100_000), self.peak_bytes(10_000) + 4e6)
