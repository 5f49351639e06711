"""MPI calls are counted exactly. Expected figures are worked out from the programs' text."""

import re
from collections import Counter

from tests import mpi
from tests.harness import Case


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
                          for row in self.report("matrix", **options)["rows"] if row["count"]},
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
        self.assertEqual({row["up_to_bytes"]: row["count"] for row in self.report("messages")["rows"]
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
