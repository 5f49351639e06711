"""The agent, on programs whose times and call paths are known."""

import ctypes
import os
import random
import re
import shutil
import signal
import stat
import struct
import subprocess
import time
from pathlib import Path

from tests import mpi
from tests.fleet.node import AgentCase, FleetCase
from tests.harness import STALLPROF, TESTS

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
ODD_JOB = "7'); DROP TABLE minutes; -- \\ \t<é>"


class Attribution(AgentCase):
    def test_each_job_gets_its_own_time_user_and_call_paths(self):
        phases, parts = self.build("phases.c"), self.build("three_parts.c")
        self.start_agent()
        outsider = subprocess.Popen([shutil.copy(parts, self.directory / "outsider")])
        jobs = {
            "41": self.start_job(phases, "0.8", under="slurmstepd.scope/job_41/step_0/user/task_0",
                                 SLURM_JOB_ID="forged"),
            "9.pbs": self.start_job(*AS_NOBODY, parts, PBS_JOBID="9.pbs"),
            ODD_JOB: self.start_job(parts, SLURM_JOB_ID=ODD_JOB),
            "web.service": self.start_job(parts, under="web.service"),
        }
        seconds = {name: self.cpu_seconds(job) for name, job in jobs.items()}
        outsider.wait()
        self.stop_agent()
        rows = {name.rpartition("/")[2]: row for name, row in self.fleet("jobs").items()}
        for name, true in seconds.items():
            self.assert_near(rows[name]["cpu_seconds"], true)
        self.assertEqual([(rows[name]["user"], rows[name]["binary"]) for name in ("41", "9.pbs")],
                         [("root", "phases"), ("nobody", "three_parts")])
        self.assertNotIn("outsider", self.fleet("top", "--by", "binary"))
        self.assertEqual(list(self.fleet("top", "--job", ODD_JOB))[:3],
                         ["solve", "assemble", "output"])
        self.assertEqual(list(self.fleet("top", "--by", "job", "--function", "heavy")), ["41"])

        self.stallprof("fleet", "profile", "--store", "store", "--job", "41", "-o", "run")
        functions = self.rows("functions")
        self.assertAlmostEqual(functions["heavy"]["total"], 0.6, delta=0.1)
        self.assertAlmostEqual(functions["helper"]["total"], 0.2, delta=0.08)
        self.assertLess(functions["heavy"]["total_error"], 0.1)
        self.assertGreater(self.report("summary")["run"]["complete_stacks"], 0.95)
        for command in (["view", "run"], ["diff", "run", "run"],
                        ["export", "run", "--to", "folded"]):
            self.stallprof(*command)

    def test_brief_contained_static_and_older_processes_are_named(self):
        parts, phases = self.build("three_parts.c"), self.build("phases.c")
        static = self.build("three_parts.c", "-static", output="static")
        (self.directory / "private").mkdir()
        older = self.start_job(shutil.copy(parts, self.directory / "older"), "4")
        self.wait_until(lambda: Path(f"/proc/{older.pid}/comm").read_text() == "older\n")
        (self.directory / "older").unlink()
        self.start_agent()
        brief = self.start_job("sh", "-c", f"for i in $(seq 250); do {phases} 0.002; done",
                               SLURM_JOB_ID="brief")
        contained = self.start_job(
            "unshare", "--mount", "--pid", "--fork", "sh", "-c",
            f"mount -t tmpfs none private && cp {static} private/app && exec chroot private /app")
        true, *_ = map(self.cpu_seconds, (brief, contained, older))
        self.stop_agent()
        self.assert_near(self.fleet("jobs")["brief"]["cpu_seconds"], true, 0.25)
        self.assertIn("burn", self.fleet("top", "--job", "brief"))
        for binary in ("app", "older"):
            under_main = self.fleet("top", "--binary", binary, "--function", "main")
            self.assertEqual(next(iter(under_main)), "solve", binary)

    def test_a_rank_that_waits_shows_as_time_in_mpi_and_as_imbalance(self):
        program = mpi.build(self, "openmpi", "mpi_waits.c")
        self.start_agent()
        # On a busy machine, a rank that yields would wait without using its CPU.
        spinning = mpi.LOOPBACK | {"OMPI_MCA_mpi_yield_when_idle": "0"}
        self.cpu_seconds(self.start_job(*mpi.launcher("openmpi", 2), program, "1.5", "late_sender",
                                        SLURM_JOB_ID="1", **spinning))
        self.stop_agent()
        job = self.fleet("jobs", "--binary", program.name)["1"]
        self.assertAlmostEqual(job["mpi_share"], 0.5, delta=0.25)
        self.assertAlmostEqual(job["imbalance"], 0.5, delta=0.15)


class Safety(AgentCase):
    def test_its_files_are_private_and_hold_no_arguments_variables_or_stack(self):
        program = self.build("three_parts.c")
        self.start_agent(store=["store", "http://127.0.0.1:1"])  # So that batches stay spooled.
        self.cpu_seconds(self.start_job(program, "1", "secret-argument", TOKEN="secret-variable",
                                        SLURM_JOB_ID="5", SLURM_JOB_NAME="secret-name"))
        own = Path(f"/proc/{self.agent.pid}")
        sockets = self.execute("ls", "-l", own / "fd", status=None).stdout
        for line in (own / "net/tcp").read_text().splitlines():
            if line.split()[3] == "0A":  # Listening.
                self.assertNotIn(f"socket:[{line.split()[9]}]", sockets)
        self.stop_agent()
        batches = list((self.directory / "store/agent/spool").glob("*.batch"))
        self.assertIn("solve", self.execute("zstd", "-dc", *batches).stdout)
        self.assertNotIn("secret", self.execute("zstd", "-dc", *batches).stdout)
        for path in [self.directory / "store", *(self.directory / "store").rglob("*")]:
            self.assertEqual(stat.S_IMODE(path.stat().st_mode) & 0o077, 0, path)
            self.assertNotIn(b"secret-", b"" if path.is_dir() else path.read_bytes(), path)

    def test_damaged_binaries_and_a_fifo_leave_it_running(self):
        program = self.build("three_parts.c").read_bytes()
        sections, = struct.unpack_from("<Q", program, 0x28)
        frames = re.search(r"\.eh_frame_hdr +\S+ +\S+ +(\w+)",
                           self.execute("readelf", "-SW", "three_parts").stdout)
        self.start_agent()
        jobs = []
        for seed in range(6):  # The loader reads neither the sections nor the unwind tables.
            damaged, generator = bytearray(program), random.Random(seed)
            start, end = (sections, len(program)) if seed % 2 else (int(frames[1], 16),) * 2
            for _ in range(60):
                at = generator.randrange(start, max(end, start + 300))
                damaged[at] = generator.randrange(256)
            identity = damaged.index(b"GNU\0", damaged.index(b"\x14\0\0\0\x03\0\0\0")) + 4
            damaged[identity] = seed
            path = self.directory / f"damaged{seed}"
            path.write_bytes(damaged)
            path.chmod(0o755)
            jobs.append(self.start_job(path, "0", SLURM_JOB_ID="damaged"))
        true = sum(map(self.cpu_seconds, jobs))
        library = Path(shutil.copy(self.execute("gcc", "-print-file-name=libc.so.6").stdout.strip(),
                                   self.directory))
        self.agent.send_signal(signal.SIGSTOP)  # Until a FIFO has taken the library's place.
        job = self.start_job("./three_parts", LD_LIBRARY_PATH=".", SLURM_JOB_ID="fifo")
        self.wait_until(lambda: str(library) in Path(f"/proc/{job.pid}/maps").read_text() and
                        Path(f"/proc/{job.pid}/comm").read_text() == "three_parts\n")
        library.unlink()
        os.mkfifo(library)
        self.agent.send_signal(signal.SIGCONT)
        self.cpu_seconds(job)
        self.stop_agent()
        self.assert_near(self.fleet("jobs")["damaged"]["cpu_seconds"], true)
        self.assertEqual(next(iter(self.fleet("top", "--job", "fifo"))), "solve")

    def test_a_file_that_never_opens_holds_up_nothing_else(self):
        hung, other = self.build("three_parts.c", output="hung"), self.build("phases.c")
        job = self.start_job(hung, "3", SLURM_JOB_ID="hung")
        self.wait_until(lambda: Path(f"/proc/{job.pid}/comm").read_text() == "hung\n")
        # Each open of that one file now waits for an answer that never comes.
        libc = ctypes.CDLL(None)
        content_class, add, open_permission = 4, 1, ctypes.c_uint64(0x10000)
        gate = libc.fanotify_init(content_class | 1, os.O_RDONLY)
        if gate < 0 or libc.fanotify_mark(gate, add, open_permission, -1, bytes(hung)) != 0:
            self.skipTest("this kernel has no fanotify permission events")
        self.addCleanup(os.close, gate)
        self.start_agent()
        self.cpu_seconds(self.start_job(other, "0.5", SLURM_JOB_ID="other"))
        self.cpu_seconds(job)
        self.stop_agent()
        self.assertEqual(next(iter(self.fleet("top", "--job", "other"))), "burn")
        self.assertEqual(next(iter(self.fleet("top", "--job", "hung"))), "hung+?")
        self.assertEqual(self.health()["errands"], 1)

    def test_the_units_capabilities_are_enough_and_each_is_needed(self):
        unit = (TESTS.parent / "packaging/stallprof-agent.service").read_text()
        wanted = re.search("AmbientCapabilities=(.*)", unit)[1].lower().replace("cap_", "").split()
        self.build("three_parts.c").chmod(0o700)
        (self.directory / "private").mkdir()
        contained = ["unshare", "--mount", "sh", "-c",
                     "mount -t tmpfs none private && cp three_parts private/a && exec private/a"]
        for missing in (None, *wanted):
            shutil.rmtree(self.directory / "store", ignore_errors=True)
            (self.directory / "store").mkdir(0o700)
            os.chown(self.directory / "store", 65534, 65534)
            kept = ",".join(f"+{name}" for name in wanted if name != missing)
            prefix = [*AS_NOBODY, f"--inh-caps={kept}", f"--ambient-caps={kept}"]
            if self.execute(*prefix, STALLPROF, "--version", status=None).returncode != 0:
                self.skipTest("another user cannot run this build")
            paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
            if missing == "perfmon" and paranoid > 0:
                self.assertIn("CAP_PERFMON", self.execute(
                    *prefix, STALLPROF, "agent", "--store", "store", "--cgroup", self.cgroup,
                    status=1).stderr)
            elif missing != "perfmon":
                self.start_agent(prefix)
                self.cpu_seconds(self.start_job(*contained, SLURM_JOB_ID="3"))
                self.stop_agent()
                is_whole = "3" in self.fleet("jobs") and "solve" in self.fleet("top")
                self.assertEqual(is_whole, missing is None, missing)


class Budgets(AgentCase):
    def test_over_its_budget_it_slows_down_and_times_stay_true(self):
        program = self.build("three_parts.c")
        self.start_agent(hertz=500, cpu_percent=0.001)
        true = self.cpu_seconds(self.start_job(program, "15", SLURM_JOB_ID="1"))
        self.stop_agent()
        self.assertLessEqual(self.health()["rate_hertz"], 250)
        self.assertLess(self.health()["samples_total"], 450 * true)
        self.assert_near(self.fleet("jobs")["1"]["cpu_seconds"], true)

    def test_a_full_spool_drops_the_oldest_and_the_rest_arrive_later(self):
        program = self.build("three_parts.c")
        self.start_agent(store="http://127.0.0.1:1", state_directory="store/agent", spool_mb=0.001)
        # Longer than the three batches of a second each that the spool can hold.
        old = self.cpu_seconds(self.start_job(program, "15", SLURM_JOB_ID="old"))
        true = self.cpu_seconds(self.start_job(program, "0", SLURM_JOB_ID="new"))
        self.stop_agent()
        self.assertRegex(self.log.read_text(), r"(?s)cannot reach http://127.0.0.1:1.*wait in")
        dropped = self.health()["dropped_batches_total"]
        self.assertGreater(dropped, 0)
        self.assertLess(self.health()["spool_bytes"], 2000)
        (self.directory / "store/agent/spool/000000009999.batch").write_text("torn")
        self.start_agent()
        self.assertIn("another agent", self.stallprof(
            "agent", "--config", "agent.toml", "--cgroup", self.cgroup, status=1).stderr)
        self.stop_agent()
        jobs = self.fleet("jobs")
        self.assertLess(jobs["new"]["cpu_seconds"], 1.3 * true)
        self.assertLess(jobs.get("old", {"cpu_seconds": 0})["cpu_seconds"], old - 1.5)
        self.assertEqual((self.health()["dropped_batches_total"], self.health()["spool_batches"]),
                         (dropped + 1, 0))

    def test_a_killed_agent_leaves_a_draft_that_the_next_one_sends(self):
        program = self.build("three_parts.c")
        if time.time() % 3600 > 3570:
            time.sleep(31)
        self.start_agent(send_every="1h")
        true = self.cpu_seconds(self.start_job(program, SLURM_JOB_ID="1"))
        self.wait_until((self.directory / "store/agent/spool/draft").exists)
        self.agent.kill()
        self.agent.wait()
        self.start_agent()
        self.stop_agent()
        self.assert_near(self.fleet("jobs")["1"]["cpu_seconds"], true)


class Settings(FleetCase):
    def refusal(self, *arguments, status=1):
        """Of an agent that could not start anyway, since there is no such cgroup."""
        return self.stallprof("agent", "--cgroup", "/no/such", *arguments, status=status).stderr

    def test_a_file_as_editors_save_it_reads_like_a_clean_one(self):
        (self.directory / "etc").mkdir()
        shutil.copytree(TESTS / "fleet/formats/1", self.directory / "etc/kept")
        (self.directory / "etc/a.toml").write_bytes(
            b'\xef\xbb\xbf# Ours.\r\n\r\nStore = "kept"\r\nDROP_AFTER = "52W"\r\n')
        self.assertIn("solve", self.stallprof("fleet", "top", "--config", "etc/a.toml").stdout)

    def test_bad_settings_and_arguments_name_the_cause(self):
        for text, words in [
                ("herz = 5", r"toml:1: unknown key 'herz'.\s+Did you mean 'hertz'"),
                ("\nhertz = 0", "toml:2: 'hertz' must be a number from 1"),
                ("send_every = 60", "must be a time from 1s to 1h"),
                ("[agent]\nhertz = 5", "no tables"), ("counters = 'no'", "true or false"),
                ("user = 'a'\ncgroup = 'b'", "both a user and a cgroup"), ("store = ", "toml:1"),
                ("store = 'ftp://a'", "not that of a ClickHouse"),
                ("store = 'http://127.0.0.1:1'\ncredentials_file = 'agent.toml'", "chmod 600")]:
            (self.directory / "agent.toml").write_text(text)
            (self.directory / "agent.toml").chmod(0o644)
            self.assertRegex(self.refusal("--config", "agent.toml"), words)
        with_password = self.refusal("--store", "http://me:hunter2@127.0.0.1:1")
        self.assertIn("credentials_file", with_password)
        self.assertNotIn("hunter2", with_password)
        self.assertIn("absent.toml", self.refusal("--config", "absent.toml"))
        self.assertIn("no cgroup", self.refusal("--store", "store"))
        self.assertIn("above zero", self.refusal("--duration", "soon", status=2))
        self.assertIn("excludes", self.refusal("--user", "root", status=2))
        self.assertFalse((self.directory / "store").exists())
        self.assertIn("no store", self.stallprof("fleet", "top", "--store", "x", status=1).stderr)
