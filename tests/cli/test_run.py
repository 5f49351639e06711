"""`stallprof run` as a prefix: streams, statuses, signals, bad input and failures."""

import os
import pty
import resource
import select
import shutil
import signal
import time
import unittest

from tests import mpi
from tests.harness import BUILD, STALLPROF, Case


def ask(process, letter):
    process.stdin.write(letter + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


class Prefix(Case):
    def test_streams_and_status_are_the_programs(self):
        result = self.stallprof("run", "sh", "-c", "cat; echo oops >&2; exit 3", input="text",
                                status=3)
        self.assertEqual(result.stdout, "text")
        self.assertRegex(result.stderr, r"^oops\nstallprof: sh, ")
        self.assertEqual(len(list(self.directory.glob("stallprof-sh-*/profile.db"))), 1)

    def test_words_after_the_program_are_its_own(self):
        words = ["-o", "x", "--", "--help", "report", "[a,b]", ""]
        result = self.stallprof("run", "-qo", "run", "printf", "%s|", *words)
        self.assertEqual((result.stdout, result.stderr), ("|".join(words) + "|", ""))
        self.assertFalse((self.directory / "run/profile.db").exists())
        self.assertEqual(self.report("summary")["run"]["command"], ["printf", "%s|", *words])

    def test_ends_by_the_programs_signal(self):
        self.record("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
        self.assertIn("Signal 15", self.notes())

    def test_program_inherits_ignored_signals_masks_and_descriptors(self):
        def prepare():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

        for index, command in enumerate([["grep", "^Sig[IB]", "/proc/self/status"],
                                         ["ls", "/proc/self/fd"]]):
            bare = self.execute(*command, preexec_fn=prepare)
            profiled = self.record(*command, output=f"run{index}", preexec_fn=prepare)
            self.assertEqual(profiled.stdout, bare.stdout)

    def test_works_from_a_path_with_a_space(self):
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.directory / "my tools" / part)
        result = self.execute("my tools/bin/stallprof", "run", "-q", "-o", "run",
                              self.build("phases.c"), "0.2")
        self.assertEqual(result.stderr, "")
        self.assertIn("burn", self.rows("functions"))

    def test_process_that_outlives_the_program_is_recorded(self):
        os.mkfifo(self.directory / "gate")
        script = f"(read go < gate; exec {self.build('phases.c')} 0.4) >/dev/null 2>&1 &"
        self.record("sh", "-c", script)
        self.assertIn("outlived", self.notes())
        (self.directory / "gate").write_text("go\n")
        self.wait_until(lambda: "outlived" not in self.notes())
        self.assertAlmostEqual(self.rows("functions")["heavy"]["total"], 0.6, delta=0.1)


class Signals(Case):
    def setUp(self):
        super().setUp()
        self.process = self.start(self.build("obedient.c"))
        self.assertEqual(self.process.stdout.readline(), "ready\n")
        ask(self.process, "w")

    def test_each_arrives_once_whether_sent_to_the_launcher_or_the_group(self):
        for count, send in enumerate([os.kill, os.killpg, os.kill, os.killpg], start=1):
            send(self.process.pid, signal.SIGUSR1)
            self.wait_until(lambda: int(ask(self.process, "s")) >= count)
            self.assertEqual(ask(self.process, "w"), str(count))

    def test_stream_of_signals_neither_delays_the_end_nor_changes_the_status(self):
        self.process.stdin.close()
        self.process.stdin = None
        self.wait_until(lambda: [self.process.send_signal(signal.SIGUSR1) for _ in range(20)]
                        and self.process.poll() is not None)
        self.assertEqual(self.process.returncode, 7)

    def test_terminated_job_keeps_its_samples(self):
        self.process.terminate()
        self.assertEqual(self.process.wait(), -signal.SIGTERM)
        self.assertAlmostEqual(self.seconds_recorded(), 0.3, delta=0.05)

    def test_collection_can_be_paused(self):
        for _ in range(2):
            self.process.send_signal(signal.SIGRTMIN + 1)
            time.sleep(0.3)
            ask(self.process, "w")
        self.process.communicate()
        self.assertAlmostEqual(self.seconds_recorded(), 0.6, delta=0.1)

    def test_program_runs_on_when_the_launcher_is_killed(self):
        self.wait_until(lambda: self.seconds_recorded() > 0.2)
        self.assertIn("still running", self.notes())
        self.process.kill()
        self.process.wait()
        self.assertEqual([ask(self.process, "w") for _ in range(8)], ["0"] * 8)
        self.assertIn("launcher of the program was killed", self.notes())

    def test_killing_everything_leaves_no_shared_memory(self):
        def segments():
            with open("/proc/sysvipc/shm") as table:
                return [row for row in table if row.split()[4] == str(self.process.pid)]

        self.assertEqual(len(segments()), 1)
        os.killpg(self.process.pid, signal.SIGKILL)
        self.wait_until(lambda: not segments())

    def test_program_that_overwrites_the_rings_harms_only_its_profile(self):
        self.assertEqual([ask(self.process, letter) for letter in "xw"], ["0", "0"])
        self.process.communicate()
        self.assertEqual(self.process.returncode, 7)
        self.assertIn("overwrote", self.notes())

    def seconds_recorded(self):
        return sum(row["weight"] for row in self.report("functions")["rows"])


class Terminal(Case):
    def converse(self, *steps):
        """Type each line into an interactive shell, and wait for the answer beside it."""
        pid, terminal = pty.fork()
        if pid == 0:
            os.chdir(self.directory)
            os.execvp("bash", ["bash", "--norc", "--noediting", "+o", "history", "-i"])
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.close, terminal)
        for typed, answer in steps:
            os.write(terminal, typed.encode())
            seen = ""
            while answer not in seen:
                self.assertTrue(select.select([terminal], [], [], 30)[0], seen)
                seen += os.read(terminal, 4096).decode()

    def test_ctrl_z_fg_and_ctrl_c(self):
        self.converse((f"{STALLPROF} run {self.build('obedient.c')}\n", "ready"),
                      ("\x1a", "Stopped"), ("fg\n", "obedient"), ("w\n", "0\r"),
                      ("\x03", "More: stallprof report"), ("echo status $?\n", "status 130"))

    def test_program_that_stops_itself_or_makes_its_own_group(self):
        self.converse((f"{STALLPROF} run -q sh -c 'kill -TSTP $$; echo $((6 * 7))'\n", "Stopped"),
                      ("fg\n", "42\r"),
                      (f"{STALLPROF} run -q timeout 20 {self.build('obedient.c')}\n", "ready"),
                      ("s\n", "0\r"), ("\x04echo status $?\n", "status 7"))


class BadInput(Case):
    def refused(self, status, *arguments):
        before = sorted(self.directory.rglob("*"))
        result = self.stallprof("run", *arguments, status=status)
        self.assertEqual(sorted(self.directory.rglob("*")), before)
        self.assertRegex(result.stderr, r"^stallprof: .+\n  .+\n$")  # A cause and a remedy.
        return result.stderr

    def test_programs_that_cannot_run(self):
        (self.directory / "text").write_text("")
        (self.directory / "crlf-script").write_text("#!/bin/sh\r\n")
        (self.directory / "crlf-script").chmod(0o755)
        self.assertIn("no such file", self.refused(127, "./absent"))
        self.assertIn("./crlf-script", self.refused(127, "crlf-script"))
        self.assertIn("line endings", self.refused(127, "./crlf-script"))
        self.assertIn("chmod", self.refused(126, "./text"))
        self.assertIn("directory", self.refused(126, "/"))
        self.assertIn("no program", self.refused(125, "-q"))

    def test_events_and_options(self):
        for option, words in [("-epage-fualts", "page-faults"), ("-etiem", "time"),
                              ("-etime@soon", "@f200"), ("-etime@f0", "not a rate"),
                              ("-etime@", "not a rate"), ("--frob", "--help")]:
            self.assertIn(words, self.refused(125, option, "touch", "started"))
        self.assertIn("twice", self.refused(125, "-e", "time", "-e", "TIME", "touch", "started"))

    def test_directories_that_cannot_take_the_run(self):
        self.record("true", output="used")
        (self.directory / "notes").mkdir()
        (self.directory / "notes/file").write_text("mine")
        for output, words in [("used", "another run"), ("notes", "other files"),
                              ("notes/file", "not a directory"), ("/proc/run", "cannot write")]:
            self.assertIn(words, self.refused(125, "-o", output, "touch", "started"))

    def test_full_disk_stops_the_recording_and_not_the_program(self):
        def small_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

        result = self.stallprof("run", "-o", "run", self.build("phases.c"), "1.2",
                                preexec_fn=small_files)
        self.assertEqual(result.stdout, "done\n")
        self.assertIn("stopped early", result.stderr)
        self.assertGreater(self.report("summary")["run"]["lost"], 100)


@unittest.skipUnless(os.geteuid() == 0, "only root can become another user")
class OtherUser(Case):
    def setUp(self):
        super().setUp()
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.directory / part)
        self.directory.chmod(0o777)

    def as_nobody(self, *arguments):
        return self.execute("bin/stallprof", *arguments, user=65534, group=65534, extra_groups=[])

    def test_needs_no_privileges_and_reads_a_directory_that_it_cannot_write(self):
        self.as_nobody("run", "-q", "-o", "run", self.build("phases.c"), "0.2")
        self.assertEqual((self.directory / "run/rank0.1.rec").stat().st_mode & 0o077, 0)
        (self.directory / "run").chmod(0o555)
        self.assertIn("burn", self.as_nobody("report", "run").stdout)
        self.assertEqual(len(list(self.directory.glob("cache/stallprof/*.db"))), 1)

    def test_set_uid_program_runs_with_a_message(self):
        if os.statvfs(self.directory).f_flag & os.ST_NOSUID:
            self.skipTest("the temporary directory is mounted nosuid")
        program = self.build("phases.c")
        shutil.chown(program, 65534)
        program.chmod(0o4755)
        result = self.stallprof("run", program, "0.01")
        self.assertEqual(result.stdout, "done\n")
        self.assertIn("set-uid", result.stderr)


class Ranks(Case):
    def mpirun(self, *arguments, **options):
        return self.execute(*mpi.launcher("openmpi", 3), STALLPROF, "run", *arguments,
                            env=mpi.LOOPBACK, **options)

    def test_mpirun_gives_one_profile_and_one_summary(self):
        result = self.mpirun(self.build("phases.c"), "0.2")
        self.assertEqual(result.stderr.count("stallprof: "), 1)
        self.assertIn("3 ranks", result.stderr)
        [run] = self.directory.glob("stallprof-phases-*")
        for rank in range(3):
            rows = self.report("functions", "--rank", str(rank), profile=run)["rows"]
            self.assertAlmostEqual(sum(row["weight"] for row in rows), 0.25 * (rank + 1),
                                   delta=0.05)
        self.assertIn("another run", self.mpirun("-o", run, "true", status=125).stderr)

    def test_missing_rank_is_named_and_a_rank_is_recorded_once(self):
        def rank(number, **options):
            return self.record("true", env={"PMI_RANK": number, "PMI_SIZE": "3"}, **options)

        rank("0")
        rank("2")
        self.assertIn("rank 2", rank("2", status=125).stderr)
        self.assertIn("rank 1 of 3 is missing", self.notes())
        self.assertEqual(sorted(row["rank"] for row in self.report("threads")["rows"]), [0, 2])

    def test_large_job_prints_only_the_command(self):
        step = {"SLURM_PROCID": "0", "SLURM_NTASKS": "65", "SLURM_JOB_ID": "9",
                "SLURM_STEP_ID": "1"}
        self.assertRegex(self.stallprof("run", "true", env=step).stderr,
                         r"^[^\n]*stallprof report stallprof-true-9.1\n$")
