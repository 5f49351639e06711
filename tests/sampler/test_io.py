"""I/O by file, and blocked time by call path."""

import collections
import os
import re
import shutil
import signal
import sys
import time

from tests.harness import Case

READS = {"read", "pread64", "readv", "preadv", "preadv2"}
WRITES = {"write", "pwrite64", "writev", "pwritev", "pwritev2"}
COPIES = {"sendfile": (1, 0), "copy_file_range": (0, 1)}  # Which of its files it reads and writes.


def caller(row):
    return row["site"].split()[0]


class Files(Case):
    def files(self, **options):
        return {row["path"].removeprefix(f"{self.directory.resolve()}/"): row
                for row in self.report("io", **options)["rows"]}

    def assert_bytes_are_straces(self, program, expected_files):
        """Both watch the same run. The program's standard streams are files."""
        if shutil.which("strace") is None:
            self.skipTest("strace is not installed")
        (self.directory / "in.dat").write_text("z" * 10000)
        calls = ",".join(READS | WRITES | COPIES.keys())
        self.record("strace", "-ff", "-y", "-s0", "-o", "trace", "-e", f"trace={calls}",
                    "sh", "-c", f"exec {program} <in.dat >out.dat")
        traced = collections.defaultdict(lambda: [0, 0])
        for trace in self.directory.glob("trace.*"):
            for call, rest, count in re.findall(r"^(\w+)\((.*)\) += (\d+)$", trace.read_text(),
                                                re.M):
                paths = re.findall(r"\d<(.*?)(?: \(deleted\))?>", rest)
                places = COPIES.get(call) or ((0, None) if call in READS else (None, 0))
                for direction, place in enumerate(places):
                    if place is not None and paths[place].startswith(str(self.directory.resolve())):
                        traced[paths[place]][direction] += int(count)
        counted = {row["path"]: [row["bytes_read"], row["bytes_written"]]
                   for row in self.report("io")["rows"]
                   if row["bytes_read"] + row["bytes_written"] != 0
                   and row["path"].startswith(str(self.directory.resolve()))
                   and "/trace." not in row["path"]}
        self.assertEqual(counted, dict(traced))
        self.assertEqual(len(counted), expected_files)

    def test_bytes_of_c_are_straces(self):
        self.assert_bytes_are_straces(self.build("file_io.c"), 18)
        files = self.files()
        self.assertEqual(files["<not opened>"]["bytes_read"], 0)
        self.assertEqual(files["copy.dat"]["calls"], 4)
        self.assertEqual(caller(files["wide.dat"]), "UseStdio")
        written = collections.Counter()
        for row in self.report("io-sites")["rows"]:
            if row["path"].endswith("/shared.dat"):
                written[re.search("WriteShared|Share", row["site"])[0]] += row["bytes_written"]
        self.assertEqual(written, {"WriteShared": 15000, "Share": 1050})

    def test_bytes_of_fortified_c_with_large_files_are_straces(self):
        flags = ["-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"]
        self.assert_bytes_are_straces(self.build("file_io.c", *flags), 18)

    def test_bytes_of_fortran_are_straces_and_files_have_their_units(self):
        self.assert_bytes_are_straces(self.build("file_io.f90"), 6)
        fresh = int((self.directory / "out.dat").read_text())
        self.assertEqual(
            {name: (row["unit"], row["statements"]) for name, row in self.files().items()
             if row["unit"] is not None},
            {"formatted.dat": (10, 4003), "unformatted.dat": (10, 24), "stream.dat": (fresh, 4),
             "direct.dat": (12, 2), "fort.21": (21, 1), "out.dat": (6, 1)})
        lines = {re.search(r":(\d+)", row["site"])[1]: row["statements"]
                 for row in self.report("io-sites")["rows"]
                 if row["path"].endswith("/formatted.dat")}
        self.assertEqual((lines["12"], lines["16"]), (3000, 1000))

    def test_fortran_in_a_plugin_keeps_its_runtime(self):
        plugin = self.build("file_io.f90", "-shared", "-fPIC")
        self.record(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{plugin}').main(0, None)")
        self.assertEqual(self.files()["formatted.dat"]["bytes_written"],
                         (self.directory / "formatted.dat").stat().st_size)

    def test_cpp_is_named_by_the_programs_own_functions(self):
        self.record(self.build("stream_io.cpp"))
        moved = {(caller(row), row["bytes_read"], row["bytes_written"])
                 for row in self.report("io-sites")["rows"]}
        self.assertEqual(sum(read for name, read, _ in moved if name == "Load"), 100000)
        self.assertEqual(sum(written for name, _, written in moved if name == "Save"), 100000)
        self.assertEqual(caller(self.report("blocked")["rows"][0]), "Expect")

    def test_pipes_and_sockets_have_names(self):
        port = self.record(sys.executable, "-c", """if True:
            import os, socket
            server = socket.create_server(("127.0.0.1", 0))
            client = socket.create_connection(server.getsockname())
            served = server.accept()[0]
            client.sendall(b"12345")
            served.recv(5, socket.MSG_PEEK | socket.MSG_WAITALL)
            served.recv(5, socket.MSG_WAITALL)
            pair = socket.socketpair()
            pair[0].sendmsg([b"12", b"3"])
            os.write(os.pipe()[1], b"1234")
            print(server.getsockname()[1])""").stdout
        moved = {name: (row["bytes_read"], row["bytes_written"])
                 for name, row in self.files().items()}
        self.assertEqual(moved[f"<tcp 127.0.0.1:{port.strip()}>"], (5, 5))
        self.assertEqual(moved["<unix socket>"], (0, 3))
        self.assertEqual(moved["<pipe>"], (0, 4))
        self.assertEqual(moved["<stdout: pipe>"], (0, len(port)))

    def test_first_screen_names_a_file_that_is_written_piecemeal(self):
        screen = self.stallprof("run", "-o", "run", "dd", "if=/dev/zero", "of=drip", "bs=1",
                                "count=500000", env={"COLUMNS": "500"}).stderr
        self.assertRegex(screen, r"goes to files, most of all to /.*/drip: .* for 500 kB .* Buffer")


class Blocked(Case):
    def test_planted_waits_are_at_their_call_paths_and_add_up_to_the_threads_life(self):
        output = self.record(self.build("planted_waits.c")).stdout
        measured = {name: float(seconds) for name, seconds in map(str.split, output.splitlines())}
        rows = self.report("blocked")["rows"]

        def through(function):
            return [row for row in rows if f"{function} (" in row["site"]]

        for function, call, count in [
                ("OnMutex", "pthread_mutex_lock", 1), ("OnTable", "pthread_rwlock_rdlock", 1),
                ("OnCondition", "pthread_cond_wait", 1), ("OnSemaphore", "sem_wait", 1),
                ("OnBarrier", "pthread_barrier_wait", 1), ("OnJoin", "pthread_join", 1),
                ("ShortNaps", "nanosleep", 5), ("LongNap", "nanosleep", 1), ("OnPoll", "poll", 1),
                ("OnFutex", "futex", 1), ("OnChild", "waitpid", 1)]:
            [row] = through(function)
            self.assertEqual((row["call"], row["count"]), (call, count))
            self.assertLess(row["seconds"], 1.01 * measured[function], function)
            self.assertGreater(row["seconds"], 0.7 * measured[function], function)
        self.assertEqual(through("Uncontended"), [])
        self.assertGreater(through("UntilCancelled")[0]["seconds"], 0.1)

        main = max(self.report("threads")["rows"], key=lambda row: row["wall_seconds"])
        unseen = measured.pop("Unseen")
        self.assertGreater(main["wait_seconds"], 0.9 * sum(measured.values()))
        self.assertLess(main["unexplained_seconds"], unseen + 0.1)
        self.assertGreater(main["unexplained_seconds"], 0.29 - (main["queued_seconds"] or 0)
                           - main["user_seconds"] - main["kernel_seconds"])
        parts = ["compute", "mpi", "openmp_wait", "io", "wait", "paused", "unexplained"]
        self.assertAlmostEqual(sum(main[f"{part}_seconds"] for part in parts), main["wall_seconds"])

    def test_killed_program_keeps_its_totals_and_its_last_wait(self):
        launcher = self.start(self.build("planted_waits.c"), "log.dat")
        self.assertEqual(launcher.stdout.readline(), "ready\n")
        time.sleep(0.5)
        children = self.execute("pgrep", "-P", launcher.pid, "-x", "planted_waits").stdout
        os.kill(int(children), signal.SIGKILL)
        launcher.wait()
        [log] = [row for row in self.report("io")["rows"] if row["path"].endswith("/log.dat")]
        self.assertEqual(log["bytes_written"], 1000)
        report = self.report("blocked")
        rows = {row["call"]: row for row in report["rows"]}
        self.assertEqual(rows["nanosleep"]["count"], 5)
        self.assertGreater(rows["pthread_cond_wait"]["seconds"], 0.3)
        self.assertIn("had not returned", " ".join(report["notes"]))

    def test_locks_return_what_they_would_have(self):
        program = self.build("lock_semantics.c")
        self.assertEqual(self.record(program).stdout, self.execute(program).stdout)

    def test_librarys_own_accept_and_connect_get_their_arguments(self):
        library = self.build("namesakes.c", "-DLIBRARY", "-shared", "-fPIC", output="libown.so")
        self.assertEqual(self.record(self.build("namesakes.c", library)).stdout, "1.5 8721\n" * 2)

    def test_static_program_has_no_timed_calls(self):
        self.need_perf_events()
        self.record(self.build("stream_io.cpp", "-static"))
        self.assertIn("no timed calls", " ".join(self.report("io")["notes"]))
        for row in self.report("threads")["rows"]:
            self.assertIsNone(row["io_seconds"])
