"""What other users, other hosts and the readers of a profile get to see."""

import contextlib
import os
import re
import shutil
import sqlite3
import subprocess

from tests.harness import STALLPROF, Case

NOBODY = 65534
SECRET = "k3y-0f-th3-u53r"


class Contents(Case):
    def test_no_file_holds_the_environment_or_the_programs_memory(self):
        script = f'{self.build("phases.c")} 0.1; for i in $(seq 9999); do x=$HIDDEN$i; done'
        self.record("--trace", "sh", "-c", script, env={"HIDDEN": SECRET})
        self.assertIn("burn", self.rows("functions"))
        stored = b"".join(path.read_bytes() for path in (self.directory / "run").iterdir())
        # Chunks and blocks are zstd frames, which may follow other bytes.
        for frame in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), stored):
            stored += subprocess.run(["zstd", "-dc"], input=stored[frame.start():],
                                     capture_output=True).stdout
        self.assertIn(b"x=$HIDDEN", stored)
        self.assertNotIn(SECRET.encode(), stored)

    def test_a_page_takes_no_lines_from_a_file_that_is_no_source(self):
        self.record(self.build("phases.c"), "0.2")
        self.report("summary")
        (self.directory / "id_key").write_text(f"{SECRET}\n" * 200)
        (self.directory / "link.c").symlink_to("id_key")
        for name in ("id_key", "link.c"):
            with contextlib.closing(sqlite3.connect(self.directory / "run/profile.db")) as database:
                database.executescript(f"UPDATE files SET path = '{self.directory / name}'")
            shown = self.stallprof("report", "run/profile.db", "--view", "lines", "--function",
                                   "burn").stdout
            self.assertNotIn(SECRET, shown)
            self.assertIn("not named like a source file", " ".join(shown.split()))

    def test_no_command_opens_a_network_socket(self):
        program = self.build("phases.c")
        self.execute("strip", program)
        for command in (["run", "-o", "run", program, "0.2"], ["report", "run", "--view", "lines"],
                        ["view", "run"], ["export", "run", "--to", "pprof", "-o", "out"],
                        ["diff", "run", "run"], ["events"], ["doctor"]):
            # With this set, libdwfl would ask a server for the missing debug information.
            self.execute("strace", "-f", "-o", "calls", "-e", "trace=socket,execve,openat",
                         STALLPROF, *command, env={"DEBUGINFOD_URLS": "file:///nonexistent"})
            calls = (self.directory / "calls").read_text()
            self.assertIn("execve", calls)
            self.assertNotRegex(calls, "AF_INET|debuginfod|/nonexistent", command)


class Permissions(Case):
    def test_the_rings_and_recordings_are_the_users_alone_whatever_the_umask(self):
        script = 'grep "^ *0 *${STALLPROF_SEGMENT%:*} " /proc/sysvipc/shm'
        mode = self.record("sh", "-c", script, umask=0).stdout.split()[2]
        self.assertEqual(mode[-3:], "600")
        self.assertEqual({path.stat().st_mode & 0o777 for path in self.directory.glob("run/rank*")},
                         {0o600})

    def test_what_an_interrupted_build_left_is_removed(self):
        for run in ("a", "b"):
            self.record("true", output=run)
        prefix = f"merged/.partial-{os.uname().nodename}@"
        abandoned, live = (self.directory / f"{prefix}{pid}-abcdef"
                           for pid in (1 << 30, os.getpid()))
        for place in (abandoned, live):
            place.mkdir(parents=True)
            (place / "profile.db").touch()
        self.stallprof("merge", "--mean", "-o", "merged", "a", "b", status=1)
        self.assertEqual(list(self.directory.glob("merged/*/*")), [live / "profile.db"])
        shutil.rmtree(live)
        self.stallprof("merge", "--mean", "-o", "merged", "a", "b")
        self.assertEqual(os.listdir(self.directory / "merged"), ["profile.db"])

    def test_a_page_is_not_written_through_a_link_at_its_default_name(self):
        self.record("true")
        (self.directory / "run.html").symlink_to("other")
        self.assertIn("it is a link", self.stallprof("view", "run", status=1).stderr)
        self.assertFalse((self.directory / "other").exists())


class BesideAnotherUser(Case):
    def setUp(self):
        super().setUp()
        if os.geteuid() != 0:
            self.skipTest("only root can make another user's files")

    def test_a_default_name_that_was_taken_first_is_passed_over(self):
        take = f"mkdir -m 777 stallprof-true-$$ && chown {NOBODY} stallprof-true-$$"
        self.execute("sh", "-c", f'{take} && exec "$0" run -q true', STALLPROF)
        taken, own = sorted(self.directory.glob("stallprof-true-*"))
        self.assertEqual((os.listdir(taken), own.name), ([], f"{taken.name}-2"))

    def test_the_newest_run_is_ones_own(self):
        self.record("true", output="mine")
        self.record("sleep", "0", output="theirs")
        shutil.chown(self.directory / "theirs/job", NOBODY)
        self.assertIn("stallprof: true", self.stallprof("report").stdout)

    def test_the_agent_refuses_their_directory(self):
        (self.directory / "store").mkdir()
        shutil.chown(self.directory / "store", NOBODY)
        # Were it to start, it would look only at a user who has no process.
        refusal = self.stallprof("agent", "--store", "store", "--user", "61234", "--duration", "1",
                                 status=1)
        self.assertIn(f"belongs to user {NOBODY}", refusal.stderr)
