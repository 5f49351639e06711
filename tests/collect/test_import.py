"""`stallprof import`, on recordings from real hardware, from perf here, and synthetic ones."""

import os
import random
import re
import resource
import shutil
import signal
import struct
import subprocess
from collections import Counter
from pathlib import Path

from tests.collect import synthetic as made
from tests.collect.recorded import LOST_SAMPLES, THROTTLED, Recorded
from tests.harness import ON_X86, STALLPROF, TESTS, Case

SHARED = Path(os.environ.get("STALLPROF_SHARED", TESTS.parent.parent / "shared"))
RECORDINGS = SHARED / "hardware/recordings"

# From SOURCES.md beside the recordings: for each event its samples and the sum of their periods,
# and then the records in kernel mode, the lost samples and the throttles.
EXPECTED = {
    "pebs-load-latency-skylake-sp": ({"MEM_TRANS_RETIRED.LOAD_LATENCY": (14, 140126)}, 9, 0, 0),
    "precise-group-lost-haswell": ({"cycles": (97, 1940291), "instructions": (80, 1600240),
                                    "branch-instructions": (14, 280042)}, 117, 2, 0),
    "piped-precise-group-lost": ({"cycles": (98, 1960294), "instructions": (79, 1580237),
                                  "branches": (14, 280042)}, 110, 2, 0),
    "group-skylake": ({"cache-references": (7, 165909), "branch-misses": (6, 23813)}, 11, 0, 0),
    "piped-group-skylake-w": ({"cycles": (11, 540774), "instructions": (10, 588431)}, 2, 0, 0),
    "throttled-sandy-bridge": ({"cycles": (9036, 90360000), "instructions": (5944, 59440000)},
                               8107, 0, 68),
    "callgraph-sandy-bridge": ({"cycles": (1768, 291177942)}, 658, 0, 0),
    "hybrid-raptor-lake": ({"cycles": (7, 7048948), "cpu_atom/cycles:ppp/": (0, 0)}, 7, 0, 0),
    "lbr-skylake": ({"cycles": (13, 2668332)}, 11, 0, 0),
    "lbr-zen4": ({"rc4": (8, 400)}, 8, 0, 2),
    "emulated-group-read": ({"cycles": (12, 6000000), "instructions": (12, 6000000)}, 0, 0, 0),
    "emulated-lost-throttled": ({"cycles": (520, 1560000)}, 0, 357, 1),
}

# Likewise: thread, CPU, address, latency and data source.
LOADS = [
    (20144, 28, 0x55ffba5cda08, 225, 0x11868100242),
    (18995, 29, 0xffffffffa5e120e8, 96, 0x11868100242),
    (3216, 0, 0xffffc36a5ba4ba40, 71, 0x10268100142),
    (20595, 28, 0x4a1cba76618, 70, 0x11868100242),
    (19460, 29, 0x4e7ca80, 92, 0x1026a100142),
    (26755, 28, 0xffff8b6d0d9cb308, 77, 0x10468100442),
    (19360, 30, 0x448253ad3300, 240, 0x10650100842),
    (19993, 0, 0xffff8b6ce18f1608, 70, 0x10668100842),
    (20391, 29, 0x4609440bd6d0, 117, 0x10668100842),
    (3217, 28, 0xffffc36abf0c631c, 81, 0x1026a100142),
    (0, 0, 0xffff8b6d1f362fdc, 80, 0x10668100842),
    (0, 1, 0xffff8b5520563cf8, 89, 0x11868100242),
    (3216, 28, 0xffffc36ac0131180, 249, 0x11868100242),
    (19892, 29, 0x7fc3ada9f408, 168, 0x10268100142),
]


def home(case):
    """Keeps perf's cache of binaries inside the test's directory."""
    return {"HOME": str(case.directory)}


def run_import(case, source, **options):
    """Import a file, or bytes, into `run`, in place of what was there."""
    shutil.rmtree(case.directory / "run", ignore_errors=True)
    if isinstance(source, bytes):
        (case.directory / "given.data").write_bytes(source)
        source = "given.data"
    return case.stallprof("import", source, "-o", "run", env=home(case), **options)


def imported(case, source):
    run_import(case, source)
    return Recorded(case.directory / "run")


def synthetic(case, *records):
    return imported(case, made.HEADER + b"".join(records))


def perf(case, *arguments, **options):
    return case.execute("perf", *arguments, env=home(case), **options).stdout


def need_perf(case):
    if not shutil.which("perf"):
        case.skipTest("perf is not installed")
    probe = case.execute("perf", "record", "-e", "cpu-clock:u", "-o", "probe.data", "true",
                         env=home(case), status=None)
    if probe.returncode != 0:
        case.skipTest(probe.stderr)


def perf_record(case, *arguments, event="cpu-clock:u"):
    perf(case, "record", "-q", "-o", "perf.data", "-F", "997", "-e", event, *arguments)
    return case.directory / "perf.data"


def perf_stacks(case, *options):
    """The period and the functions of each sample in perf.data, innermost first."""
    script = perf(case, "script", "-i", "perf.data", "-F", "period,ip,sym", *options)
    blocks = [block.strip().splitlines() for block in script.strip().split("\n\n")]
    return [(int(lines[0]), [line.split()[1] for line in lines[1:]]) for lines in blocks]


def perf_samples(case):
    return len(perf(case, "script", "-i", "perf.data", "-G", "-F", "period").split())


def survives(case, data):
    """Import damaged bytes. Return how many samples a report has, or None if they are refused."""
    result = run_import(case, data, status=None)
    case.assertIn(result.returncode, (0, 1), result.stderr)
    if result.returncode == 0:
        return case.report("functions")["run"]["samples"]
    case.assertRegex(result.stderr, r"^stallprof: cannot import .*\.\n  \w")
    case.assertFalse((case.directory / "run").exists())
    return None


def corrupted(data, generator):
    """Half of the changes go to the header and the features, which are a small part."""
    changed = bytearray(data)
    for _ in range(generator.choice((1, 4, 32))):
        edge = generator.randrange(-min(len(data), 6000), 600)
        at = generator.choice((edge, generator.randrange(len(data))))
        changed[at] = generator.choice((0, 0xff, generator.randrange(256)))
    return bytes(changed)


class HardwareRecordings(Case):
    def setUp(self):
        super().setUp()
        if not RECORDINGS.is_dir():
            self.skipTest(f"{RECORDINGS} is missing; STALLPROF_SHARED names another place")

    def test_counts_are_perfs(self):
        self.assertCountEqual(EXPECTED, [path.stem for path in RECORDINGS.glob("*.data")])
        for name, (events, in_kernel, lost, throttles) in EXPECTED.items():
            with self.subTest(name):
                run = imported(self, RECORDINGS / f"{name}.data")
                self.assertEqual(
                    [(event, (len(run.weights(event)), sum(run.weights(event))))
                     for event in run.events], list(events.items()))
                self.assertEqual(sum(sample.in_kernel for sample in run.samples), in_kernel)
                self.assertEqual(run.losses.get(LOST_SAMPLES, 0), lost)
                self.assertEqual(run.losses.get(THROTTLED, 0), throttles)
                report = self.report("functions")
                self.assertEqual(report["run"]["lost"], lost)
                self.assertEqual({row["name"]: row["samples"] for row in report["run"]["events"]},
                                 {event: samples for event, (samples, _) in events.items()})
                notes = " ".join(report["notes"])
                self.assertEqual("throttled" in notes, throttles > 0)
                self.assertNotRegex(notes, "no-heap|launcher|is truncated|damaged|stop before")

    def test_load_latency_keeps_every_access(self):
        run = imported(self, RECORDINGS / "pebs-load-latency-skylake-sp.data")
        self.assertCountEqual([(each.tid, each.cpu, *each.access) for each in run.samples], LOADS)
        self.assertEqual(sum(sample.access[1] for sample in run.samples), 1725)
        self.assertEqual(run.launch["cpu"], "GenuineIntel-6-55-4")

    def test_kernel_samples_keep_the_user_part_of_their_chain(self):
        run = imported(self, RECORDINGS / "callgraph-sandy-bridge.data")
        # The file has 1,317 user markers, of which 1,110 begin the chains of user samples.
        in_user_code = [sample for sample in run.samples
                        if sample.in_kernel and sample.frames[0][1] < 2**47]
        self.assertEqual(len(in_user_code), 1317 - 1110)

    def test_missing_binaries_make_one_note(self):
        run_import(self, RECORDINGS / "throttled-sandy-bridge.data")
        notes = self.report("functions")["notes"]
        self.assertEqual(len([note for note in notes if ".so" in note or "/bin/" in note]), 1)
        self.assertIn("throttled", notes[0])

    def test_random_corruption_is_survived(self):
        generator = random.Random(1)
        for name in ("emulated-group-read", "piped-group-skylake-w", "lbr-skylake"):
            data = (RECORDINGS / f"{name}.data").read_bytes()
            for attempt in range(40):
                with self.subTest(name=name, attempt=attempt):
                    survives(self, corrupted(data, generator))


class PerfRecordedHere(Case):
    def setUp(self):
        super().setUp()
        need_perf(self)

    def assert_perfs_shares(self, names, delta=1e-4):
        stacks = perf_stacks(self, "--no-inline")
        whole = sum(period for period, _ in stacks)
        report = self.report("functions")
        self.assertEqual(report["run"]["samples"], len(stacks))
        rows = {row["name"]: row for row in report["rows"]}
        for name in names:
            share = sum(period for period, stack in stacks if name in stack) / whole
            self.assertGreater(share, 0.1, name)
            self.assertAlmostEqual(rows[name]["total"], share, delta=delta, msg=name)
        return report

    def test_dwarf_call_graphs_have_perfs_shares(self):
        program = self.build("phases.c", "-fomit-frame-pointer")
        result = run_import(self, perf_record(self, "--call-graph", "dwarf", program))
        self.assertRegex(result.stdout, "^Imported .* of cpu-clock.\nNext: stallprof report run\n")
        # perf loses the odd sample in a prologue or the vDSO.
        report = self.assert_perfs_shares(("main", "heavy", "light", "helper", "burn"), 0.005)
        self.assertGreater(report["run"]["complete_stacks"], 0.99)
        self.assertEqual(report["run"]["command"], [str(program)])
        self.assertEqual(report["run"]["events"][0]["source"], "timer")
        table = perf(self, "report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none",
                     "-s", "sym")
        # perf counts an inlined function as part of its caller.
        own = sum(row["self"] for row in report["rows"]
                  if row["name"] in ("burn", "thread_cpu_seconds"))
        self.assertAlmostEqual(100 * own,
                               float(re.search(r"([\d.]+)% +\[.\] burn", table)[1]), delta=0.01)
        self.assertCountEqual(self.rows("threads"), ("phases", "helper"))

    def test_callers_lie_on_the_line_of_their_call(self):
        run_import(self, perf_record(self, "--call-graph", "dwarf", self.build("phases.c"), "0.3"))
        source = (TESTS / "programs/phases.c").read_text().splitlines()
        run = Recorded(self.directory / "run")
        callers = Counter(tuple(sample.frames[1:3]) for sample in run.samples).most_common(1)[0][0]
        place = self.execute("addr2line", "-e", "phases", hex(callers[1][1])).stdout
        self.assertIn("heavy(", source[int(re.search(r":(\d+)", place)[1]) - 1])

    def test_frame_pointers_have_perfs_shares(self):
        for linking in ("-pie", "-no-pie"):
            with self.subTest(linking):
                program = self.build("phases.c", "-fno-omit-frame-pointer", linking)
                run_import(self, perf_record(self, "-g", program, "0.4"))
                self.assert_perfs_shares(("main", "heavy", "light", "helper", "burn"))
                self.assertIn("frame pointers", self.notes())

    def test_compressed_file_has_perfs_shares(self):
        data = perf_record(self, "-z", "--call-graph", "dwarf", self.build("phases.c"), "0.4")
        self.assertNotIn("truncated", imported(self, data).notes)
        self.assert_perfs_shares(("heavy", "light", "helper"), 0.01)

    def test_pipe_from_a_running_perf(self):
        program = self.build("phases.c")
        for options in ("", "-z"):
            with self.subTest(options):
                shutil.rmtree(self.directory / "run", ignore_errors=True)
                self.execute("bash", "-o", "pipefail", "-c",
                             f"perf record -q {options} -F 997 -e cpu-clock:u --call-graph dwarf "
                             '-o - "$0" 0.4 | tee perf.data | "$1" import - -o run',
                             program, STALLPROF, env=home(self))
                report = self.report("functions")
                self.assertEqual(report["run"]["samples"], perf_samples(self))
                self.assertEqual(report["run"]["command"], [str(program), "0.4"])
                self.assertAlmostEqual(self.rows("functions")["heavy"]["total"], 0.6, delta=0.1)

    def test_file_form_through_a_pipe_into_the_default_directory(self):
        perf_record(self, self.build("phases.c"), "0.1")
        self.execute("sh", "-c", 'cat perf.data | "$0" import -', STALLPROF, env=home(self))
        run, = self.directory.glob("stallprof-phases-*")
        self.assertEqual(len(Recorded(run).samples), perf_samples(self))
        self.assertGreater(self.rows("functions", profile=run)["burn"]["self"], 0.8)

    def test_forks_and_execs_keep_their_own_code(self):
        self.build("phases.c", output="first")
        self.build("phases.c", "-no-pie", output="second")
        script = ("./first 0.2 & (i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done); wait; "
                  "exec ./second 0.2")
        run = imported(self, perf_record(self, "sh", "-c", script))
        lines = perf(self, "script", "-i", "perf.data", "-F", "tid,ip,dso").splitlines()
        self.assertEqual(
            Counter((sample.tid, sample.frames[0][0]) for sample in run.samples),
            Counter((int(line.split()[0]), line.split()[2][1:-1]) for line in lines))
        self.assertLessEqual({"first", "second", "sh"}, set(self.rows("threads")))

    def test_signal_frames_are_unwound(self):
        run_import(self, perf_record(self, "--call-graph", "dwarf", self.build("interrupted.c")))
        rows = self.rows("functions")
        self.assertGreater(min(rows[name]["total"] for name in ("handler", "raises", "main")), 0.9)

    def test_a_short_snapshot_is_not_called_complete(self):
        program = self.build("interrupted.c")
        run_import(self, perf_record(self, "--call-graph", "dwarf,4096", program, "large"))
        self.assertLess(self.report("summary")["run"]["complete_stacks"], 0.1)
        self.assertGreater(self.rows("functions")["large_frame"]["total"], 0.9)
        self.assertIn("dwarf,65528", self.notes())

    def test_group_members_are_weighted_as_perf_does(self):
        data = perf_record(self, self.build("phases.c"), "0.1",
                           event="{cpu-clock:u,task-clock:u,page-faults:u}:S")
        run = imported(self, data)
        script = perf(self, "script", "-i", "perf.data", "-F", "event,period").splitlines()
        self.assertCountEqual([(sample.weight, sample.event) for sample in run.samples],
                              [(int(line.split()[0]), line.split()[1].split(":")[0])
                               for line in script])

    def test_data_addresses_go_to_variables_and_mappings(self):
        perf(self, "record", "-q", "-o", "perf.data", "-e", "minor-faults:u", "-c", "1", "-d",
             self.build("touch_pages.c"))
        run_import(self, "perf.data")
        rows = self.rows("data")
        self.assertEqual(rows["global_300"]["samples"], 300)
        self.assertEqual(rows["[anonymous]"]["kind"], "mapping")
        self.assertGreater(rows["[anonymous]"]["samples"], 4500)

    def test_addresses_are_recovered_from_registers(self):
        if not ON_X86:
            self.skipTest("addresses are recovered on x86-64 only")
        program = self.build("../kernels/gather.c")
        run_import(self, perf_record(self, "--call-graph", "dwarf,1024", program))
        self.assertEqual(self.structures()[0]["name"], "[anonymous]")
        self.assertGreater(self.structures()[0]["share"], 0.5)

    def test_another_build_is_never_used(self):
        for options in ((), ("--buildid-mmap",), ("--no-buildid",)):
            with self.subTest(options):
                data = perf_record(self, "-N", *options, "--call-graph", "dwarf",
                                   self.build("phases.c"), "0.1")
                run_import(self, data)
                self.assertIn("heavy", self.rows("functions"))
                self.build("phases.c", "-O1")
                self.assertRegex(imported(self, data).notes, "lacks the build.*/phases.*missing")
                self.assertNotIn("burn", self.rows("functions"))

    def test_a_removed_binary_is_found_in_perfs_cache(self):
        program = self.build("phases.c")
        data = perf_record(self, "--call-graph", "dwarf", program, "0.2")
        program.unlink()
        run_import(self, data)
        self.assertEqual(self.rows("functions", env=home(self))["heavy"]["module"], "phases")

    def test_directory_from_threads_is_refused(self):
        data = perf_record(self, "--threads", "true")
        for source in (data, data / "data"):
            self.assertIn("--threads", run_import(self, source, status=1).stderr)
            self.assertFalse((self.directory / "run").exists())


class DamagedPerfData(Case):
    def setUp(self):
        super().setUp()
        need_perf(self)
        self.program = self.build("phases.c")

    def recorded(self, *options):
        return perf_record(self, *options, "--call-graph", "dwarf,512", self.program,
                           "0.2").read_bytes()

    def test_a_truncated_file_gives_the_samples_before_the_cut(self):
        data = self.recorded()
        start, size = struct.unpack_from("<QQ", data, 40)
        sample_ends, at = [], start
        while at < start + size:
            kind, _, length = struct.unpack_from("<IHH", data, at)
            at += length
            sample_ends += [at] * (kind == 9)
        cuts = [start, sample_ends[3], at, at + 9, len(data) - 1]
        for cut in cuts + list(range(start + 1, len(data), len(data) // 40)):
            with self.subTest(cut):
                run = imported(self, data[:cut])
                self.assertEqual(len(run.samples), sum(end <= cut for end in sample_ends))
                self.assertIn("perf.data is truncated", run.notes)
        run_import(self, data[:at - 1])
        self.assertIn("perf.data is truncated", self.notes())
        self.assertGreater(self.rows("functions", "--event", "cpu-clock")["heavy"]["total"], 0.4)
        for cut in range(0, start, 23):
            self.assertIn(survives(self, data[:cut]), (None, 0))

    def test_a_truncated_compressed_file_gives_more_the_later_it_is_cut(self):
        data = self.recorded("-z", "-m", "4")
        start, = struct.unpack_from("<Q", data, 40)
        counts = []
        for cut in [*range(start, len(data), len(data) // 25), len(data) - 1]:
            run = imported(self, data[:cut])
            self.assertIn("perf.data is truncated", run.notes)
            counts.append(len(run.samples))
        self.assertEqual(counts, sorted(counts))
        self.assertGreater(len(set(counts)), 5)
        self.assertEqual(counts[-1], perf_samples(self))

    def test_a_killed_perf_leaves_its_samples(self):
        data = self.directory / "killed.data"
        recorder = subprocess.Popen(
            ["perf", "record", "-qe", "cpu-clock:u", "-m", "4", "-o", data, self.program, "60"],
            env=os.environ | home(self), start_new_session=True)
        self.addCleanup(self.end_group, recorder)
        self.wait_until(lambda: data.exists() and data.stat().st_size > 40000)
        self.end_group(recorder)
        self.assertIn("perf was killed", run_import(self, data).stdout)
        self.assertGreater(self.rows("functions")["burn"]["samples"], 500)

    def test_random_corruption_is_survived(self):
        generator = random.Random(2)
        for options in ((), ("-z",)):
            data = self.recorded(*options)
            for attempt in range(25):
                with self.subTest(options=options, attempt=attempt):
                    survives(self, corrupted(data, generator))


class SyntheticPerfData(Case):
    def leaves(self, run):
        return [(sample.pid, sample.frames[0][0]) for sample in run.samples]

    def test_records_are_taken_in_order_of_time(self):
        run = synthetic(self, made.event(), made.mapping(10, "/no/old"), made.sample(40),
                        made.sample(20), made.ROUND, made.mapping(30, "/no/new"), made.ROUND)
        self.assertEqual(self.leaves(run), [(5, "/no/old"), (5, "/no/new")])

    def test_a_fork_inherits_mappings_and_an_exec_drops_them(self):
        run = synthetic(
            self, made.event(), made.mapping(1, "/no/parent"), made.fork(2, 5, 6),
            made.mapping(3, "/no/later"), made.sample(4, pid=6), made.sample(5),
            made.execute(6, "other", pid=6), made.sample(7, pid=6), made.end(8, 5), made.sample(9))
        self.assertEqual(self.leaves(run),
                         [(6, "/no/parent"), (5, "/no/later"), (5, "/no/later"), (6, None)])

    def test_a_mapping_splits_the_one_under_it(self):
        run = synthetic(self, made.event(), made.mapping(1, "/no/wide", 0x1000, 0x3000, 0x8000),
                        made.mapping(2, "/no/middle", 0x2000),
                        *(made.sample(3, ip) for ip in (0x1004, 0x2004, 0x3004)))
        self.assertEqual([sample.frames[0] for sample in run.samples],
                         [("/no/wide", 0x8004), ("/no/middle", 4), ("/no/wide", 0xa004)])

    def test_thousands_of_short_processes_are_all_kept(self):
        lives = (made.fork(3 * pid, 5, pid) + made.sample(3 * pid + 1, pid=pid) +
                 made.end(3 * pid + 2, pid) for pid in range(10, 2010))
        run = synthetic(self, made.event(), made.mapping(1, "/no/shell"), *lives)
        self.assertEqual(self.leaves(run), [(pid, "/no/shell") for pid in range(10, 2010)])

    def test_a_kernel_sample_stands_on_its_user_callers(self):
        kernel = 0xffffffff81000000
        chain = (made.CONTEXT_KERNEL, kernel, kernel + 9, made.CONTEXT_USER, 0x1100, 0x1200)
        run = synthetic(self, made.event(fields=made.CALLCHAIN), made.mapping(1, "/no/app"),
                        made.sample(2, kernel, 6, *chain, mode=made.KERNEL),
                        made.sample(3, kernel, 2, *chain[:2], mode=made.KERNEL, pid=9))
        self.assertEqual(run.samples[0].frames, [("/no/app", 0x100), ("/no/app", 0x1ff)])
        self.assertEqual(self.stallprof("export", "run", "--to", "folded").stdout.splitlines(),
                         ["<kernel> 1000", "app+0x1ff;app+0x100;<kernel> 1000"])

    def test_a_call_stack_of_branches_gives_callers(self):
        run = synthetic(self, made.event(fields=made.BRANCH_STACK, branches=1 << 11),
                        made.mapping(1, "/no/app"),
                        made.sample(2, 0x1310, 2, 0x1220, 0x1300, 0, 0x1130, 0x1200, 0))
        self.assertEqual([address for _, address in run.samples[0].frames], [0x310, 0x220, 0x130])

    def test_snapshots_of_another_architecture_give_the_leaf_and_a_note(self):
        run = synthetic(self, made.architecture("riscv64"),
                        made.event(fields=made.REGS_USER | made.STACK_USER, registers=2**33 - 1),
                        made.mapping(1, "/no/app"), made.sample(2, 0x1010, 2, *[7] * 33, 8, 1, 8))
        self.assertEqual(run.samples[0].frames, [("/no/app", 0x10)])
        self.assertRegex(run.notes, "not unwound.*riscv64")

    def test_a_build_id_in_a_pipe_decides_which_file_is_used(self):
        program = self.build("phases.c", "-Wl,--build-id=0x" + "ab" * 20)
        for identifier, is_missing in ((b"\xab" * 20, False), (b"\xcd" * 20, True)):
            run = synthetic(self, made.event(), made.mapping(1, str(program)), made.ROUND,
                            made.ROUND, made.build_id(str(program), identifier), made.sample(2))
            self.assertEqual("lacks the build" in run.notes, is_missing)

    def test_many_binaries_that_go_after_the_import_make_one_note(self):
        program = self.build("phases.c")
        copies = [Path(shutil.copy(program, f"{program}-{number}")) for number in range(30)]
        synthetic(self, made.event(), *(
            made.mapping(2 * number + 1, str(copy), inode=copy.stat().st_ino) +
            made.sample(2 * number + 2) for number, copy in enumerate(copies)))
        for copy in copies:
            copy.unlink()
        self.assertRegex(self.notes(), "phases-2 and 27 more are gone")

    def test_names_are_short_and_distinct_and_a_sampled_event_is_first(self):
        names = {"instructions:ppp": "instructions", "cycles:u": "cycles:u", "cycles:k": "cycles:k",
                 "cpu/mem-loads,ldlat=30/P": "mem-loads", "sched:sched_wake": "sched:sched_wake",
                 "cpu/event=0x3c/u": "cpu/event=0x3c/", "branches/period=9/": "branches",
                 "CYCLES:K": "CYCLES:K#8"}
        run = synthetic(
            self, made.event(99, "dummy:HG", kind=1, config=9),
            *(made.event(number, name) for number, name in enumerate(names, 1)),
            *(made.sample(number, identifier=number) for number in (2, 2, 3, 4, 99)))
        expected = list(names.values())
        self.assertEqual(run.events, [expected[1], expected[0], *expected[2:]])
        self.assertEqual([sample.event for sample in run.samples],
                         ["cycles:u", "cycles:u", "cycles:k", "mem-loads"])

    def test_compressed_records_are_cut_anywhere(self):
        packed = made.zstd_stream(b"".join(made.sample(time) for time in range(1, 41)))
        for aligned in (False, True):
            pieces = [made.compressed(packed[at:at + 37], aligned) + made.ROUND
                      for at in range(0, len(packed), 37)]
            run = synthetic(self, made.event(), *pieces)
            self.assertEqual(len(run.samples), 40)
            self.assertNotIn("truncated", run.notes)
            self.assertIn("truncated", synthetic(self, made.event(), *pieces[:-1]).notes)

    def test_a_compression_bomb_is_cut_short(self):
        bomb = made.compressed(made.zstd_stream(b"") + made.zstd_run(0x10) * 16000, False)
        self.assertIn("is damaged", synthetic(self, made.event(), bomb).notes)

    def test_payloads_after_records_are_stepped_over(self):
        decoy = made.sample(1)
        run = synthetic(self, made.event(), made.record(66, made.words(len(decoy))), decoy,
                        made.record(71, made.words(len(decoy), 0, 0, 0, 0)), decoy, made.sample(2))
        self.assertEqual(len(run.samples), 1)
        self.assertIn("hardware trace", run.notes)

    def test_damaged_records_are_counted_and_a_damaged_length_ends_the_file(self):
        run = synthetic(self, made.event(), made.event(2), made.sample(1), made.record(9),
                        made.sample(2, identifier=77), made.sample(3), bytes(8), made.sample(4))
        self.assertEqual(len(run.samples), 2)
        self.assertRegex(run.notes, "is damaged at byte.* 2 records")

    def test_memory_does_not_grow_with_the_input(self):
        self.need_plain_build()

        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
        importer = subprocess.Popen([STALLPROF, "import", "-", "-o", "run"], cwd=self.directory,
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=limit)
        importer.stdin.write(made.HEADER + made.event())
        large = made.sample(1, 0x1000, *[0] * 8000)
        for _ in range(12000):  # 768 MB, with no round to end the sorting.
            importer.stdin.write(large)
        self.assertIn(b"12,000 samples", importer.communicate()[0])


class ImportCommand(Case):
    WHOLE = made.HEADER + made.event() + made.sample(1)

    def test_what_cannot_be_imported_is_refused_and_leaves_nothing(self):
        for source, cause in (
                ("absent.data", "No such file"), (self.directory, "is a directory"),
                (b"", "is empty"), (b"#!/bin/sh\n", "not a perf.data"),
                (b"2ELIFREP" + bytes(200), "big-endian"), (b"PERFILE2" + bytes(20), "header"),
                (made.HEADER + made.sample(1), "header"),
                (made.HEADER + made.event(kind=1, config=9), "dummy"),
                (self.WHOLE + made.ROUND * 2 + made.event() * 9000, "more than 8192 events")):
            with self.subTest(cause):
                self.assertRegex(run_import(self, source, status=1).stderr,
                                 rf"^stallprof: cannot import .*{cause}.*\.\n  \w.*\n$")
                self.assertFalse((self.directory / "run").exists())

    def test_a_used_directory_is_left_alone(self):
        run_import(self, self.WHOLE)
        before = {path: path.read_bytes() for path in (self.directory / "run").iterdir()}
        self.assertIn("already holds",
                      self.stallprof("import", "given.data", "-o", "run", status=1).stderr)
        self.assertEqual({path: path.read_bytes() for path in (self.directory / "run").iterdir()},
                         before)

    def test_a_failed_write_leaves_nothing(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        self.assertIn("cannot write",
                      run_import(self, self.WHOLE, status=1, preexec_fn=limit).stderr)
        self.assertFalse((self.directory / "run").exists())

    def test_wrong_usage(self):
        self.assertIn("FILE is required", self.stallprof("import", status=2).stderr)

    def waiting_importer(self):
        importer = subprocess.Popen(
            [STALLPROF, "import", "-", "-o", "run"], cwd=self.directory, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.addCleanup(lambda: importer.poll() is None and self.end_group(importer))
        importer.stdin.write(self.WHOLE)
        importer.stdin.flush()
        self.wait_until((self.directory / "run/rank0.launch").exists)
        return importer

    def test_an_interrupt_waits_for_the_end_of_a_pipe(self):
        importer = self.waiting_importer()
        importer.send_signal(signal.SIGINT)
        self.assertIn(b"2 samples", importer.communicate(made.sample(2))[0])

    def test_termination_leaves_nothing(self):
        importer = self.waiting_importer()
        importer.terminate()
        importer.communicate()
        self.assertEqual(importer.returncode, -signal.SIGTERM)
        self.assertFalse((self.directory / "run").exists())
