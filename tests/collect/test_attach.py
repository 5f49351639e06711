"""Sampling from outside: `stallprof attach`, and static programs under `stallprof run`.

Every process that is looked at here is one that the test has started.
"""

import os
import resource
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from tests.harness import ON_X86, STALLPROF, Case

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Outside:
    """tests/programs/service.c spends the CPU time that it is told to, which is the truth here."""

    def setUp(self):
        super().setUp()
        self.need_perf_events()

    def spawn(self, *command, **options):
        process = subprocess.Popen(
            [str(word) for word in command], cwd=self.directory, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.addCleanup(self.end_group, process)
        return process

    def serve(self, *command, **options):
        self.service = self.spawn(*(command or [self.build("service.c")]), **options)
        self.assertEqual(self.service.stdout.readline(), "ready\n")

    def tell(self, *commands, answer=True):
        for command in commands:
            print(command, file=self.service.stdin, flush=True)
            if answer:
                self.assertIn(self.service.stdout.readline(), ("done\n", "ready\n"))

    def attach(self, *arguments, pid=None, program=STALLPROF, **options):
        self.profiler = self.spawn(program, "attach", pid or self.service.pid, "-o", "run",
                                   *arguments, **options)
        self.assertIn("attached to", self.profiler.stderr.readline())

    def detach(self, number=signal.SIGINT):
        """Return the first screen."""
        if number:
            self.profiler.send_signal(number)
        screen = self.profiler.stderr.read()
        self.assertEqual(self.profiler.wait(), 0, screen)
        return screen

    def stacks(self):
        """Seconds by call path."""
        lines = self.stallprof("export", "run", "--to", "folded").stdout.splitlines()
        return {path: int(weight) / 1e6 for path, weight in (s.rsplit(" ", 1) for s in lines)}

    def assert_spent(self, expected):
        """A hypervisor can add to the seconds, since perf's clock runs on while it has the CPU."""
        stacks = self.stacks()
        for part, seconds in expected.items():
            found = sum(weight for path, weight in stacks.items() if part in path)
            self.assertTrue(0.6 * seconds <= found <= 2 * seconds, (part, stacks))

    def cpu_seconds(self):
        return [(row["name"], row["user_seconds"] + row["kernel_seconds"])
                for row in self.report("threads")["rows"]]

    def for_nobody(self):
        self.directory.chmod(0o777)
        return shutil.copy(STALLPROF, self.directory)


class Attach(Outside, Case):
    def test_follows_threads_children_libraries_and_exec(self):
        self.build("service.c", "-DPLUGIN", "-shared", "-fPIC", output="plugin.so")
        shutil.copy(self.build("service.c"), self.directory / "next")
        self.serve("./service")
        self.tell("early 0.3")
        self.attach()
        self.tell("main 0.2", "thread 0.1", "fork 0.1", "plugin 0.1", "exec 0", "early 0.1")
        self.tell("exit 3", answer=False)
        self.assertIn("Sampled from outside", self.detach(None))
        self.assertEqual(self.service.wait(), 3)
        self.assert_spent({"main;serve;obey;in_main;burn": 0.2, "worker;in_thread;burn": 0.1,
                           "obey;in_child;burn": 0.1, "obey;in_plugin;burn": 0.1, "early": 0.1})
        run = self.report("summary")["run"]
        self.assertEqual((run["processes"], run["threads"], run["lost"]), (2, 6, 0))
        self.assertGreater(run["complete_stacks"], 0.95)
        self.assertGreater(run["overhead"], 0)

    def test_thread_times_are_those_of_the_attached_span(self):
        self.serve()
        self.tell("early 0.3")
        self.attach("-e", "page-faults@1")
        self.tell("main 0.2", "thread 0.1")
        self.detach(signal.SIGTERM)
        (_, main), (name, worker), (_, idle) = self.cpu_seconds()
        self.assertAlmostEqual(main, 0.2, delta=0.02)
        self.assertEqual((name, idle), ("worker", 0))
        self.assertTrue(0.09 < worker < 0.2, worker)

    def test_threads_that_were_present_and_exit_unsampled_keep_their_times(self):
        self.serve(self.build("service.c"), 50)
        self.attach("-e", "time@1s")
        self.tell("crowd 0.002")
        self.tell("exit 0", answer=False)
        self.assertIn("threads that got no sample", " ".join(self.detach(None).split()))
        self.assertGreater(sum(seconds for _, seconds in self.cpu_seconds()), 0.09)

    def test_even_a_killed_attach_leaves_the_process_as_it_was(self):
        def state():
            proc = Path(f"/proc/{self.service.pid}")
            status = (proc / "status").read_text().splitlines()
            return (sorted(os.listdir(proc / "fd")), (proc / "maps").read_text(),
                    [line for line in status if line.startswith(("Sig", "Shd", "Tracer", "Thr"))
                     and not line.startswith("SigQ")])

        self.serve()
        before = state()
        self.attach()
        self.assertEqual(state(), before)
        self.tell("wait 0", answer=False)
        self.wait_until(lambda: any(path.stat().st_size > 100
                                    for path in self.directory.glob("run/*.rec")))
        self.profiler.kill()
        self.profiler.wait()
        self.tell("main 0")
        self.assertEqual(self.service.stdout.readline(), "done\n")
        self.assertEqual(state(), before)
        self.tell("exit 4", answer=False)
        self.assertEqual(self.service.wait(), 4)
        self.assertIn("burn", self.rows("functions"))
        self.assertIn("was killed", self.notes())
        self.assertGreater(self.cpu_seconds()[0][1], 0)

    def test_duration_ends_it_also_under_run(self):
        self.serve(STALLPROF, "run", "-q", "-o", "inner", self.build("service.c"))
        self.tell("main 0")
        self.wait_until(lambda: self.report("threads", profile="inner")["rows"])
        program = self.report("threads", profile="inner")["rows"][0]["pid"]
        self.tell("wait 0", answer=False)
        result = self.stallprof("attach", program, "-q", "-o", "run", "--duration", "500ms")
        self.assertEqual(result.stdout + result.stderr, "")
        self.assertGreaterEqual(self.report("summary")["run"]["wall_seconds"], 0.5)
        self.assertIn("burn", self.rows("functions"))
        self.assertIsNone(self.service.poll())

    @unittest.skipUnless(ON_X86, "snapshots give data addresses on x86-64 only")
    def test_statics_are_named_and_the_heap_is_only_a_mapping(self):
        self.serve()
        self.attach("-e", "time@f1000")
        self.tell("static 0.2", "heap 0.2")
        self.detach()
        self.assertEqual({(row["name"], row["kind"]) for row in self.structures()[:2]},
                         {("table", "static"), ("[anonymous]", "mapping")})
        heap = self.report("heap")
        self.assertEqual(heap["rows"], [])
        self.assertIn("no heap allocation sites", " ".join(heap["notes"]))

    def test_stacks_deeper_than_a_snapshot_are_truncated_with_a_note(self):
        self.serve()
        self.attach()
        self.tell("deep 50", "deep 100")
        self.detach()
        self.assert_spent({"obey;" + 51 * "descend;" + "burn": 0.1, "<truncated>;descend": 0.1})
        self.assertIn("a snapshot ends after 64000 bytes", self.notes())

    def test_lost_samples_are_counted(self):
        self.serve()
        self.attach("-e", "time@f2000")
        self.profiler.send_signal(signal.SIGSTOP)
        self.tell("main 0.4")
        self.profiler.send_signal(signal.SIGCONT)
        self.assertIn("samples were lost", self.detach())
        run = self.report("summary")["run"]
        self.assertGreater(run["lost"], 100)
        self.assertGreater(run["lost"] + run["samples"], 500)

    def test_replaced_program_whose_first_thread_has_left(self):
        self.serve()
        self.tell("leave 0")
        (self.directory / "service").unlink()
        shutil.copy("/bin/true", self.directory / "service")
        self.attach()
        self.tell("main 0.1")
        self.detach()
        self.assert_spent({"serve;obey;in_main;burn": 0.1})

    def test_program_in_another_mount_namespace(self):
        self.build("service.c")
        (self.directory / "hidden").mkdir()
        mount = "mount -t tmpfs none hidden"
        if self.execute("sh", "-c", f"unshare -rm {mount}", status=None).returncode != 0:
            self.skipTest("no mount namespace can be made here")
        self.build("service.c", "-DPLUGIN", "-shared", "-fPIC", output="plugin.so")
        self.serve("unshare", "-rm", "sh", "-c",
                   f"{mount} && cp service plugin.so hidden && cd hidden && exec ./service")
        self.attach()
        self.tell("plugin 0.1")
        self.detach()
        self.end_group(self.service)
        (self.directory / "run/profile.db").unlink()
        self.assert_spent({"main;serve;obey;in_plugin;burn": 0.1})

    def test_hundreds_of_threads_as_an_ordinary_user_under_low_limits(self):
        def limits():
            resource.setrlimit(resource.RLIMIT_NOFILE, (os.cpu_count() + 200,) * 2)
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))

        program = self.for_nobody()
        self.serve(self.build("service.c"), 200, **NOBODY)
        self.tell("recruit 100", answer=False)  # Some of them start during the attach.
        self.attach("-e", "time@f1000", program=program, preexec_fn=limits, **NOBODY)
        self.assertEqual(self.service.stdout.readline(), "done\n")
        self.tell("crowd 0.003")
        self.detach()
        threads = self.cpu_seconds()
        self.assertIn(len(threads), (302, 303))  # With the recruiter, unless it had ended.
        self.assertTrue(0.85 < sum(seconds for _, seconds in threads) < 1.2, threads)
        run = self.report("summary")["run"]
        self.assertGreater(run["samples"] + run["lost"], 450)
        self.assertNotIn("were not sampled", self.notes())


class AttachErrors(Outside, Case):
    def refused(self, *arguments, status=1, prefix=(STALLPROF,), **options):
        result = self.execute(*prefix, "attach", *arguments, status=status, **options)
        self.assertEqual(len(result.stderr.splitlines()), 2, "a cause and a remedy")
        self.assertEqual(list(self.directory.glob("stallprof-*")), [])
        return result.stderr

    def test_what_is_no_living_process(self):
        self.serve()
        pid = self.service.pid
        thread, = set(os.listdir(f"/proc/{pid}/task")) - {str(pid)}
        self.assertIn(f"a thread of process {pid}", self.refused(thread))
        self.service.kill()
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self.wait_until(lambda: len(os.listdir(f"/proc/{pid}/task")) == 1)
        self.assertIn("zombie", self.refused(pid))
        self.assertIn("no such process", self.refused(2**31 - 1))

    def test_wrong_usage_and_refusals(self):
        self.serve()
        pid = self.service.pid
        for arguments in ([], ["firefox"], ["0"]):
            self.assertIn("PID", self.refused(*arguments, status=2))
        for duration in ("soon", "0", "-1", ""):
            self.assertIn("--duration", self.refused(pid, "--duration", duration, status=2))
        self.assertIn("no event here", self.refused(pid, "-e", "nonesuch"))
        self.assertIn("already holds", self.refused(pid, "-o", "."))
        self.assertIn("perf events are blocked",
                      self.refused(pid, prefix=(self.build("without_perf.c"), STALLPROF)))
        if NOBODY:
            self.assertIn("another user", self.refused(pid, prefix=[self.for_nobody()], **NOBODY))


class StaticPrograms(Outside, Case):
    def static(self, *flags):
        return self.build("service.c", "-DNO_DLOPEN", *(flags or ["-static"]))

    def test_threads_children_and_a_dynamic_successor_are_sampled_once(self):
        self.build("service.c", output="next")
        for link in ("-static", "-static-pie"):
            shutil.rmtree(self.directory / "run", ignore_errors=True)
            result = self.stallprof(
                "run", "-o", "run", self.static(link), status=7,
                input="main 0.1 thread 0.1 fork 0.1 exec 0 early 0.1 exit 7")
            self.assertEqual(result.stdout, "ready\n" + 3 * "done\n" + "ready\ndone\n")
            self.assertIn("Sampled from outside", result.stderr)
            self.assert_spent({"main;serve;obey;in_main;burn": 0.1, "worker;in_thread;burn": 0.1,
                               "obey;in_child;burn": 0.1, "obey;early;burn": 0.1})
            self.assertGreater(self.report("summary")["run"]["complete_stacks"], 0.95)
            self.assertTrue(0.38 < sum(seconds for _, seconds in self.cpu_seconds()) < 0.7)

    def test_program_without_libc_or_symbols(self):
        program = self.build("no_libc.c", "-static", "-nostdlib", "-fno-stack-protector")
        self.record(program, status=5)
        self.assert_spent({"_start;work;spin": 0.2})
        self.assertEqual([path for path in self.stacks() if "truncated>;_start" in path], [])
        symbols = self.execute("nm", program).stdout.split()
        self.execute("strip", program)
        self.record(program, status=5, output="stripped")
        self.assertEqual(next(iter(self.rows("functions", profile="stripped"))),
                         f"no_libc+{int(symbols[symbols.index('spin') - 2], 16):#x}")

    def test_child_that_outlives_the_program_is_recorded_to_its_end(self):
        self.record(self.static(), input="daemon 0.3 abort 0", status=-signal.SIGTERM)
        self.wait_until(lambda: "had not ended" not in self.notes())
        self.assert_spent({"in_child;burn": 0.3})

    def test_rate_drops_after_a_second_and_weights_follow(self):
        self.record(self.static(), input="early 1.3 main 0.5")
        self.assert_spent({"early": 1.3, "in_main": 0.5})
        stacks = self.report("functions", "--function", "in_main")["rows"]
        self.assertLess(sum(row["samples"] for row in stacks), 0.5 * 200)

    def test_one_that_a_script_starts_is_said_to_be_unsampled(self):
        self.record("sh", "-c", f"{self.static()}; true", input="main 0.2")
        self.assertIn("static ones that `stallprof run` did not start itself", self.notes())

    def test_pause_leaves_samples_out(self):
        self.serve(STALLPROF, "run", "-q", "-o", "run", self.static())
        self.tell("main 0.1")
        self.service.send_signal(signal.SIGRTMIN + 1)
        self.tell("fork 0.2", "early 0.1")
        self.service.communicate("")
        self.assert_spent({"in_main": 0.1, "early": 0})

    def test_without_perf_events_it_runs_unsampled(self):
        result = self.execute(self.build("without_perf.c"), STALLPROF, "run", "-o", "run",
                              self.static(), input="exit 6", status=6)
        self.assertEqual(result.stdout, "ready\n")
        for text in (result.stderr, self.notes()):
            self.assertIn("statically linked, so it runs without being sampled", text)
            self.assertIn("perf events are blocked", text)
