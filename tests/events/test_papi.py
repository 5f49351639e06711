"""PAPI on this machine, through the kernel's software events. tests/emulated_pmu/papi.py has the
hardware ones."""

import re
import shutil

from tests.harness import BUILD, STALLPROF, Case
from tests.sampler.test_library import check_transparency

CLOCK = "papi::perf::TASK-CLOCK"  # It overflows.
FAULTS = "papi::perf::PAGE-FAULTS"  # It is read.
ADD_ON = BUILD / "lib/stallprof/libstallprof-papi.so"


def need_papi(case):
    trial = case.record("-e", CLOCK, "true", output="trial", status=None)
    if re.search(r"without PAPI|component is disabled|PAPI cannot add it", trial.stderr):
        case.skipTest(trial.stderr)
    case.assertEqual(trial.returncode, 0, trial.stderr)


def weights(case, event, profile="run"):
    """Each call path's weight, by the path's functions."""
    folded = case.stallprof("export", profile, "--to", "folded", "--event", event).stdout
    return {tuple(path.split(";")): int(weight)
            for path, weight in (line.rsplit(" ", 1) for line in folded.splitlines())}


def under(paths, function):
    return sum(weight for path, weight in paths.items() if function in path)


def build_unruly_papi(case, start):
    """A library to stand in for libpapi, with `start` as its PAPI_library_init. Returns the setting
    that selects it."""
    soname = re.search(r"libpapi\S+", case.execute("objdump", "-p", ADD_ON).stdout)[0]
    used = re.findall(r"U (PAPI_\w+)", case.execute(
        "nm", "-D", ADD_ON, ADD_ON.with_name("papi-probe")).stdout)
    source = "#include <stdio.h>\n#include <stdlib.h>\n" + "".join(
        f"long {name}(void) {{ {start if name == 'PAPI_library_init' else ''}; return 0; }}\n"
        for name in set(used))
    case.execute("gcc", "-shared", "-fPIC", "-xc", "-", "-o", soname, input=source)
    return {"LD_LIBRARY_PATH": str(case.directory)}


class Sampling(Case):
    def setUp(self):
        super().setUp()
        need_papi(self)

    def test_overflow_covers_threads_forks_and_execs(self):
        self.record("-e", "PAPI::perf::TASK-CLOCK@1ms", self.build("family.c"), 0.3)
        self.assertEqual([(event["name"], event["source"])
                          for event in self.report("summary")["run"]["events"]], [(CLOCK, "timer")])
        paths = weights(self, CLOCK)
        for place in ("before_fork", "in_child", "after_exec", "after_child", "in_thread"):
            self.assertAlmostEqual(under(paths, place) / sum(paths.values()), 0.2, delta=0.06,
                                   msg=place)

    def test_page_faults_are_counted_and_never_overflow(self):
        result = self.record("-e", FAULTS + "@1", self.build("touch_pages.c"))
        self.assertIn("its rate has no effect", result.stderr)
        self.assertIn("read at timer samples", self.notes())
        # The parent touches 4,190 pages. Its child's 800 are in part lost to its _exit.
        self.assertTrue(4190 <= sum(weights(self, FAULTS).values()) <= 4190 + 800 + 600)

    def test_a_period_is_chosen_and_told(self):
        result = self.record("-e", "papi::perf::MINOR-FAULTS", self.build("touch_pages.c"))
        self.assertIn("every 31 events", result.stderr)
        paths = weights(self, "papi::perf::MINOR-FAULTS")
        self.assertAlmostEqual(under(paths, "malloc_1000"), 1000, delta=62)
        self.assertAlmostEqual(under(paths, "forked_800"), 800, delta=62)

    def test_a_program_keeps_its_own_papi(self):
        result = self.record("-e", CLOCK + "@1ms", self.build("own_papi.c", "-lpapi"))
        counted_ns, overflows = map(int, result.stdout.split())
        self.assertGreater(counted_ns, 0.29e9)
        self.assertEqual(overflows, 0)
        paths = weights(self, CLOCK)
        self.assertAlmostEqual(under(paths, "after_shutdown") / under(paths, "with_papi"), 1,
                               delta=0.3)

    def test_the_program_sees_nothing_of_papi_even_with_its_streams_closed(self):
        program = self.build("inventory.c")

        def inventory(command):
            self.execute("sh", "-c", f"ulimit -n 1024; exec {command} <&- >&- 2>&-")
            return (self.directory / "state").read_text()

        bare = inventory(f"{program} 1024")
        run = f"{STALLPROF} run -q -e {CLOCK}@1ms"
        self.assertEqual(inventory(f"{run} -o run {program} 1024"), bare)
        self.assertGreater(under(weights(self, CLOCK), "worker"), 0)
        # An event that is read keeps a descriptor, in the top quarter.
        self.assertEqual(inventory(f"{run} -e {FAULTS} -o read {program} 768"), bare)

    def test_closing_descriptors_ends_only_the_events_that_are_read(self):
        program = self.build("../transparency/cases/close_all_fds.c")
        self.record("-e", CLOCK + "@1ms", "-e", FAULTS, program)
        self.assertIn("closed PAPI's descriptors", self.notes())
        self.assertGreater(self.report("summary")["run"]["events"][0]["samples"], 200)

    def test_a_papi_that_prints_and_exits_stops_only_the_sampling(self):
        setting = build_unruly_papi(self, 'puts("out"); fputs("error", stderr); exit(9)')
        result = self.record("-e", CLOCK, "env", *map("=".join, setting.items()),
                             self.build("phases.c"), 0.05)
        self.assertEqual((result.stdout, result.stderr), ("done\n", ""))
        self.assertIn("PAPI met an error", self.notes())


class Refusals(Case):
    def refusal(self, *events, launcher=STALLPROF, **options):
        arguments = [word for event in events for word in ("-e", event)]
        result = self.execute(launcher, "run", *arguments, "echo", "ran", status=125, **options)
        self.assertEqual(result.stdout, "")
        return " ".join(result.stderr.split())

    def test_each_says_why(self):
        need_papi(self)
        for event, expected in [
                ("papi::perf::TASK-CLOK", f"nearest names are: {CLOCK}"),
                ("papi::", "no event of that name"),
                ("papi::abacus:::beads", "built without it"),
                (CLOCK + "@1us", "would stall the program"),
                (CLOCK + "@10s", "no period that long"),
                ("papi::perf::MINOR-FAULTS@1ms", "cannot be a time"),
                (FAULTS + ":period=1", "after an @"),
                ("papi::perf::CONTEXT-SWITCHES", "never happens in user mode")]:
            with self.subTest(event):
                self.assertIn(expected, self.refusal(event))
        self.assertIn("given twice", self.refusal(CLOCK, CLOCK.lower()))

    def test_a_disabled_component_gives_papis_reason(self):
        need_papi(self)
        # That leaves libpfm4 no CPU that it knows.
        self.assertRegex(self.refusal(CLOCK, env={"LIBPFM_FORCE_PMU": "no_such_pmu"}),
                         r"perf_event component is disabled \(.*libpfm4")

    def test_a_papi_that_crashes_is_reported(self):
        need_papi(self)
        setting = build_unruly_papi(self, "abort()")
        self.assertIn("PAPI crashed", self.refusal(CLOCK, env=setting))

    def test_without_papi_only_its_own_events_are_refused(self):
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, self.directory / part,
                            ignore=shutil.ignore_patterns("*papi*"))
        launcher = self.directory / "bin/stallprof"
        self.assertRegex(self.refusal(CLOCK, launcher=launcher), "without PAPI.*libpapi-dev")
        common = self.execute(launcher, "run", "-q", "-e", "PAPI_TOT_CYC", "true", status=None)
        self.assertRegex(common.stderr, r"^$|hardware counters|perf.event")

    def test_the_launcher_does_not_link_to_papi(self):
        self.assertNotIn("libpapi", self.execute("ldd", STALLPROF).stdout)


class Transparency(Case):
    def test_cases_that_papi_could_disturb(self):
        need_papi(self)
        cases = ["cancel_threads", "close_all_fds", "exec_chain", "exit_with_threads",
                 "float_flags", "fork_malloc_threads", "many_threads_few_fds", "own_sigprof",
                 "own_sigurg", "signal_state", "sigwait_blocked", "tiny_stacks"]
        check_transparency(self, *cases, run_args=f"-e {CLOCK}@1ms")
