"""MPI calls are counted exactly. Expected figures are worked out from the programs' text."""

import os
import re
import sys
from collections import Counter

from tests import mpi
from tests.harness import STALLPROF, Case


def common_calls(n):
    """(function, call): (count, bytes), summed over `n` ranks."""
    below = n * (n - 1) // 2
    return {
        ("ring", "Irecv"): (5 * n, 4000 * n), ("ring", "Send"): (5 * n, 4000 * n),
        ("ring", "Wait"): (5 * n, 0),
        ("derived_type", "Isend"): (n, 192 * n), ("derived_type", "Recv"): (n, 192 * n),
        ("derived_type", "Wait"): (n, 0),
        ("open_chain", "Sendrecv"): (n, 12 * (n - 1)), ("open_chain", "Send"): (n, 0),
        ("wildcards", "Send"): (n - 1, 4 * below), ("wildcards", "Recv"): (n - 1, 4 * below),
        ("wildcards", "Barrier"): (n, 0),
        ("split", "Comm_split"): (n, 0), ("split", "Irecv"): (n, 11 * n),
        ("split", "Isend"): (n, 11 * n), ("split", "Allreduce"): (n, 16 * n),
        ("split", "Comm_free"): (n, 0), ("split", "Waitall"): (n, 0),
        ("in_place", "Allreduce"): (n, 40 * n), ("in_place", "Allgather"): (n, 12 * n),
    }


def further_calls(n):
    ramp = 4 * n * (n + 1) // 2
    return {
        ("in_place", "Allgatherv"): (n, ramp), ("in_place", "Gather"): (n, 8 * n),
        ("persistent", "Startall"): (3 * n, 72 * n), ("persistent", "Send_init"): (n, 0),
        ("many_requests", "Irecv"): (40 * n, 320 * n),
        ("matched", "Mrecv"): (n, 13 * n), ("cancelled", "Irecv"): (n, 0),
        ("refused", "Send"): (n, 0),
        ("collectives", "Bcast"): (n, 40 * n), ("collectives", "Alltoall"): (n, 8 * n * n),
        ("collectives", "Scatterv"): (n, ramp), ("collectives", "Ireduce"): (n, 56 * n),
        ("moving_root", "Bcast"): (n * n, 4 * n * n),
        ("between_groups", "Recv"): (n // 2, 17 * n // 2), ("between_groups", "Bcast"): (n, 8 * n),
        ("neighbors", "Neighbor_alltoall"): (n, 24 * n),
        ("one_sided", "Put"): (n, 32 * n), ("one_sided", "Get"): (n, 48 * n),
        ("file", "File_write_at_all"): (n, 80 * n), ("file", "File_read_at"): (n, 16 * n),
    }


def expected_matrix(n, with_further):
    counts, sizes = Counter(), Counter()
    for rank in range(n):
        sends = [(rank + 1, 5, 800), (rank + 1, 1, 192), (rank - 2, 1, 11),
                 (rank + 1, rank != n - 1, 12), (0, rank != 0, 4 * rank)]
        if with_further:
            sends += [(rank - 1, 3, 24), (rank + 1, 40, 8), (rank + 1, 1, 13),
                      (rank + 1, rank % 2 == 0, 17)]
        for peer, count, size in sends:
            counts[rank, peer % n] += count
            sizes[rank, peer % n] += count * size
    return {pair: (count, sizes[pair]) for pair, count in counts.items() if count}


class MpiCase(Case):
    def sites(self, **options):
        """The `mpi` view's rows by the function that made the call, and the call."""
        by_key = {}
        for row in self.report("mpi", **options)["rows"]:
            key = re.sub(r".*(::|_MOD_)", "", row["site"].split()[0]), row["call"][4:]
            if by_key.setdefault(key, row) is not row:
                by_key[key]["count"] += row["count"]
                by_key[key]["bytes"] += row["bytes"]
        return by_key

    def check_counts(self, ranks, with_further, **options):
        sites = self.sites(**options)
        expected = common_calls(ranks) | (further_calls(ranks) if with_further else {})
        self.assertEqual({key: (sites[key]["count"], sites[key]["bytes"])
                          for key in expected if key in sites}, expected)
        self.assertEqual({(row["from_rank"], row["to_rank"]): (row["count"], row["bytes"])
                          for row in self.report("matrix", **options)["rows"]
                          if row["count"] and row["from_rank"] != row["to_rank"]},
                         expected_matrix(ranks, with_further))
        return sites


class Counts(MpiCase):
    def test_c_with_open_mpi(self):
        program = mpi.build(self, "openmpi", "mpi_counts.c")
        mpi.run(self, "openmpi", 16, program)
        sites = self.check_counts(16, with_further=True)
        self.assertEqual(sites["persistent", "Startall"]["bytes_received"], 72 * 16)
        self.assertEqual({key: sites[key]["class"] for key in [
            ("ring", "Send"), ("collectives", "Bcast"), ("split", "Allreduce"),
            ("wildcards", "Recv"), ("moving_root", "Bcast"), ("ring", "Wait")]}, {
            ("ring", "Send"): "static", ("collectives", "Bcast"): "static",
            ("split", "Allreduce"): "dynamically analysable", ("wildcards", "Recv"): "dynamic",
            ("moving_root", "Bcast"): "dynamic", ("ring", "Wait"): None})
        classes = {(row["kind"], row["class"]): row for row in self.report("classes")["rows"]}
        self.assertEqual(classes["collective", "dynamic"]["bytes"], 4 * 16 * 16)
        self.assertEqual(classes["point_to_point", "dynamically analysable"]["bytes"],
                         11 * 16 + 17 * 8)
        # Of 4 to 60 bytes, from the wildcard case.
        sizes = self.report("messages")["rows"]
        self.assertEqual({row["up_to_bytes"]: row["count"] for row in sizes
                          if row["call"] == "MPI_Recv"},
                         {4: 1, 8: 1, 16: 2, 32: 4 + 8, 64: 7, 256: 16})
        one_sided = {(row["from_rank"], row["to_rank"]): row["one_sided_bytes"]
                     for row in self.report("matrix")["rows"]}
        self.assertEqual((one_sided[3, 4], one_sided[4, 3]), (32, 48))

    def test_c_with_mpich_and_a_trace(self):
        mpi.run(self, "mpich", 4, "--trace", mpi.build(self, "mpich", "mpi_counts.c"))
        sites = self.check_counts(4, with_further=True)
        self.assertEqual(sites["since_mpi_4", "Allreduce"]["bytes"], 24 * 4)
        start = sites["since_mpi_4", "Start"]
        self.assertEqual((start["bytes"], start["kind"]), (2 * 20 * 4, "collective"))
        for call, size in ("Isendrecv", 28), ("Startall", 48):
            row = sites["messages_since_mpi_4", call]
            self.assertEqual((row["bytes_sent"], row["bytes_received"]), (4 * size, 4 * size), call)

    def test_fortran_bindings(self):
        for library in mpi.MPIS:
            for binding in (77, 90, 2008):
                with self.subTest(library=library, binding=binding):
                    program = mpi.build(self, library, "mpi_counts.F90", f"-DBINDING={binding}",
                                        "-fallow-argument-mismatch", "-w")
                    run = f"{library}{binding}"
                    mpi.run(self, library, 4, program, output=run)
                    sites = self.check_counts(4, with_further=False, profile=run)
                    self.assertEqual(len(sites), len(common_calls(4)) + 3)


class Jobs(MpiCase):
    def setUp(self):
        super().setUp()
        self.program = mpi.build(self, "openmpi", "mpi_jobs.c")

    def screen(self, scene, ranks=2, **options):
        env = {"COLUMNS": "500"} | options.pop("env", {})
        return mpi.run(self, "openmpi", ranks, self.program, scene, quiet=False, env=env,
                       **options).stderr

    def test_first_screen_names_the_late_rank_and_its_function(self):
        screen = self.screen("uneven")
        self.assertRegex(screen, r"Rank 1 is late because (of crunch|it shares)")
        self.assertRegex(screen, r"\n MPI_Allreduce .* step ")
        self.assertNotRegex(screen, r"\n (opal|ompi|mca)_")
        summary = {name: row["value"] for name, row in self.rows("summary").items()}
        # The ranks work for 0.3 and 0.9 s by the wall clock.
        self.assertEqual(summary["slowest_rank"], 1)
        self.assertAlmostEqual(summary["slowest_rank_late_seconds"], 0.6, delta=0.1)
        self.assertAlmostEqual(summary["load_balance"], 2 / 3, delta=0.08)
        self.assertAlmostEqual(summary["compute_seconds"], 1.2, delta=0.3)
        self.assertLess(summary["parallel_efficiency"], summary["load_balance"])

    def test_rank_that_sleeps_is_late_and_equal_ranks_are_not(self):
        self.assertIn("Rank 0 is late because of sleeps in nap", self.screen("sleepy"))
        self.assertNotIn("is late because of", self.screen("even", output="twin"))

    def test_ranks_on_one_core_get_a_warning(self):
        self.execute("taskset", "-c", min(os.sched_getaffinity(0)), *mpi.launcher("openmpi", 3),
                     STALLPROF, "run", "-q", "-o", "run", self.program, "even", env=mpi.LOOPBACK)
        self.assertIn("Ranks shared cores", self.notes())

    def test_threads_that_call_at_once_are_all_counted(self):
        for library in mpi.MPIS:
            program = mpi.build(self, library, "mpi_jobs.c")
            mpi.run(self, library, 2, "--trace", program, "threads", output=library)
            sites = self.sites(profile=library)
            for call in "Irecv", "Isend":
                row = sites["talk", call]
                self.assertEqual((row["count"], row["bytes"]), (2 * 3 * 50, 2 * 50 * (4 + 8 + 12)))

    def test_crashed_rank_is_named_and_keeps_its_counts(self):
        self.screen("crash", status=None)
        self.assertIn("Signal 11 (Segmentation fault) ended the program (rank 1)", self.notes())
        self.assertEqual(self.sites()["step", "Allreduce"]["count"], 2 * 3)

    def test_mpi_without_its_add_on_is_sampled_with_a_note(self):
        for add_on, words in ("mpich", "does not match"), ("None", "no add-on was loaded"):
            screen = self.screen("even", output=add_on, env={"STALLPROF_MPI": add_on})
            self.assertRegex(screen, f"sampled but not counted: .*{words}")
            self.assertIn("crunch", self.rows("functions", profile=add_on))
            self.assertEqual(self.report("mpi", profile=add_on)["rows"], [])
        refused = self.record("true", env={"STALLPROF_MPI": "lam"}, status=125)
        self.assertIn("Set it to openmpi, mpich", refused.stderr)

    def test_mpi_that_a_script_loads_is_counted(self):
        for library in mpi.MPIS:
            plugin = mpi.build(self, library, "mpi_jobs.c", "-shared", "-fPIC")
            script = f"import ctypes; ctypes.CDLL('{plugin}').run(b'brief')"
            mpi.run(self, library, 2, sys.executable, "-c", script, output=library)
            self.assertEqual(self.sites(profile=library)["step", "Allreduce"]["count"], 2 * 3)

    def test_prefix_before_mpirun_finds_the_ranks(self):
        self.record(*mpi.launcher("openmpi", 2), self.program, "sleepy", env=mpi.LOOPBACK)
        self.assertEqual(self.sites()["step", "Allreduce"]["ranks"], 2)
        self.assertEqual(self.rows("summary")["slowest_rank"]["value"], 0)
