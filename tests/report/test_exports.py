"""Each export, read back by its format's own tool."""

import base64
import re
import shutil
import subprocess
from collections import Counter, defaultdict, namedtuple

from tests import mpi
from tests.browser import start_browser
from tests.harness import STALLPROF, TESTS, Case

DELAY = 0.3
Slice = namedtuple("Slice", "process name begin end flows_out flows_in")


class ExportCase(Case):
    def need(self, tool):
        if shutil.which(tool) is None:
            self.skipTest(f"{tool} is not installed")

    def trace_late_sender(self):
        """Rank 0 computes for DELAY, then sends one int with tag 1 to rank 1, which waits."""
        program = mpi.build(self, "openmpi", "mpi_waits.c")
        mpi.run(self, "openmpi", 3, "--trace", program, DELAY, "late_sender")

    def record_inlined(self):
        self.record(self.build("inlined.c", "-DVERSION=0"))

    def seconds(self, function, share="total"):
        rows = self.report("functions")["rows"]
        (row,) = [row for row in rows if row["name"] == function]
        return row[share] * sum(row["weight"] for row in rows)


class Speedscope(ExportCase):
    def test_it_reads_folded_stacks_with_the_same_totals(self):
        page = TESTS.parent / "node_modules/speedscope/dist/release/index.html"
        if not page.exists():
            self.skipTest("speedscope is not installed: run `npm ci`")
        self.record_inlined()
        folded = self.stallprof("export", "run", "--to", "folded").stdout
        loader = self.directory / "load.js"
        loader.write_text("speedscope.loadFileFromBase64('run.folded', "
                          f"'{base64.b64encode(folded.encode()).decode()}')")
        browser = start_browser("--enable-unsafe-swiftshader")  # It needs WebGL.
        self.addCleanup(browser.quit)
        browser.get(f"{page.as_uri()}#localProfilePath={loader}&view=sandwich")
        self.wait_until(lambda: browser.find_elements("css selector", "td"))
        table = browser.find_element("css selector", "body").text
        for function in ("main", "inner"):
            row = re.search(rf"([\d,]+) \(\S+\)\s+([\d,]+) \(\S+\)\s+{function}\b", table)
            for number, share in zip(row.groups(), ("total", "self")):
                self.assertAlmostEqual(int(number.replace(",", "")) / 1e6,
                                       self.seconds(function, share), places=4)


class Pprof(ExportCase):
    def pprof(self, *options):
        self.need("go")
        self.stallprof("export", "run", "--to", "pprof", "-o", "run.pb.gz")
        return self.execute("go", "tool", "pprof", "-symbolize=none", "-unit=ns", *options,
                            "run.pb.gz", env={"HOME": str(self.directory)}).stdout

    def test_functions_have_the_times_of_the_report(self):
        self.record_inlined()
        top = self.pprof("-top", "-nodefraction=0")
        found = {name: (int(own), int(total)) for own, total, name in re.findall(
            r"^ *(\d+)(?:ns)? +\S+ +\S+ +(\d+)ns +\S+ +(\w+)", top, re.MULTILINE)}
        for name in ("inner", "outer", "main"):
            self.assertAlmostEqual(found[name][1] / 1e9, self.seconds(name), places=5)
        self.assertAlmostEqual(found["inner"][0] / 1e9, self.seconds("inner", "self"), places=5)
        self.assertIn("inner (inline)", top)

    def test_the_hot_line_comes_first(self):
        self.record_inlined()
        source = (TESTS / "programs/inlined.c").read_text().splitlines()
        line = 1 + next(i for i, text in enumerate(source) if "hot line" in text)
        self.assertEqual(re.search(r"inlined\.c:(\d+)", self.pprof("-top", "-lines"))[1], str(line))

    def test_a_label_selects_the_code_that_waits_for_a_structure(self):
        self.record(self.build("two_lists.c"), 1, 1)
        top = self.pprof("-top", "-tagfocus=data=make_walked")
        self.assertRegex(top, r"cum%\n.* (walk|main)\n")
        self.assertRegex(top, r" walk\n")
        self.assertIn("<in cache>", self.pprof("-tags"))


class Perfetto(ExportCase):
    def packets(self, *options):
        self.need("protoc")
        self.stallprof("export", "run", "--to", "perfetto", "-o", "trace", *options)
        with open(self.directory / "trace", "rb") as trace:
            text = subprocess.check_output(
                ["protoc", "--decode=Trace", "-I", TESTS / "report", "perfetto_subset.proto"],
                stdin=trace, text=True)
        for packet in text.split("packet {\n")[1:]:
            fields = defaultdict(list)
            for key, value in re.findall(r'^ *([a-z_]+): "?(.*?)"?$', packet, re.MULTILINE):
                fields[key].append(value)
            yield fields

    def slices(self, *options):
        """Also checks that each track is declared, in order of time and balanced."""
        names, processes, stacks, latest, slices = {}, {}, defaultdict(list), Counter(), []
        for packet in self.packets(*options):
            names.update(zip(packet["iid"], packet["name"]))
            for uuid in packet["uuid"]:
                parents = [processes[parent] for parent in packet["parent_uuid"]]
                processes[uuid] = "".join(packet["process_name"] or parents)
            for track in packet["track_uuid"]:
                time = int(packet["timestamp"][0]) / 1e9
                self.assertGreaterEqual(time, latest[track])
                latest[track] = time
                if packet["type"] == ["TYPE_SLICE_BEGIN"]:
                    stacks[track].append(Slice(processes[track], names[packet["name_iid"][0]], time,
                                               None, packet["flow_ids"],
                                               packet["terminating_flow_ids"]))
                elif packet["type"] == ["TYPE_SLICE_END"]:
                    slices.append(stacks[track].pop()._replace(end=time))
        self.assertFalse(any(stacks.values()))
        return slices

    def test_slices_of_samples_add_up_to_the_report(self):
        self.record_inlined()
        slices = self.slices()
        for name in ("inner", "main"):
            self.assertAlmostEqual(sum(s.end - s.begin for s in slices if s.name == name),
                                   self.seconds(name), places=5)

    def test_a_message_flows_from_its_send_to_its_receive(self):
        self.trace_late_sender()
        slices = self.slices()
        (send,) = [s for s in slices if s.flows_out]
        (receive,) = [s for s in slices if s.flows_in]
        self.assertEqual((send.name, receive.name), ("MPI_Send", "MPI_Recv"))
        self.assertEqual(send.flows_out, receive.flows_in)
        self.assertIn("rank 0", send.process)
        self.assertIn("rank 1", receive.process)
        self.assertLess(send.begin, receive.end)
        self.assertGreater(receive.end - receive.begin, DELAY / 2)
        self.assertEqual({s.process for s in self.slices("--rank", 1)}, {receive.process})


class Otf2(ExportCase):
    def events(self, anchor):
        self.need("otf2-print")
        printed = self.execute("otf2-print", "--warnings-as-errors", anchor)
        self.assertEqual(printed.stderr, "")
        return re.findall(r"^([A-Z_]+) +(\d+) +(\d+) +(.*)", printed.stdout, re.MULTILINE)

    def test_calls_and_messages_are_those_of_the_program(self):
        self.trace_late_sender()
        self.stallprof("export", "run", "--to", "otf2")
        events = self.events("run-otf2/traces.otf2")
        (send,) = [event for event in events if event[0] == "MPI_SEND"]
        (receive,) = [event for event in events if event[0] == "MPI_RECV"]
        self.assertRegex(send[3], r"Receiver: 1 .*MPI_COMM_WORLD.*Tag: 1, Length: 4$")
        self.assertRegex(receive[3], r"Sender: 0 .*MPI_COMM_WORLD.*Tag: 1, Length: 4$")
        self.assertLess(int(send[2]), int(receive[2]))
        self.assertEqual(sum("Operation: BARRIER" in event[3] for event in events), 3 * 2)
        kinds = Counter(event[0] for event in events)
        self.assertEqual(kinds["ENTER"], kinds["LEAVE"])

    def test_a_run_without_a_trace_has_its_samples(self):
        self.record_inlined()
        self.stallprof("export", "run", "--to", "otf2", "-o", "out/plain.otf2")
        signs = {"ENTER": -1, "LEAVE": 1}
        ticks = sum(signs[kind] * int(time) for kind, _, time, what in self.events("out/plain.otf2")
                    if '"inner"' in what)
        self.assertAlmostEqual(ticks / 1e9, self.seconds("inner"), places=5)

    def test_nothing_is_overwritten(self):
        self.record("true")
        self.stallprof("export", "run", "--to", "otf2", "-o", "out")
        again = self.stallprof("export", "run", "--to", "otf2", "-o", "out", status=1)
        self.assertIn("exists already", again.stderr)
        self.assertIn("-o", self.stallprof("export", "run", "--to", "otf2", "-o", "-",
                                           status=2).stderr)


class Output(ExportCase):
    def test_a_runs_own_files_are_not_replaced(self):
        self.record("true")
        self.report("summary")
        run = self.directory / "run"
        for path in (run / "profile.db", next(run.glob("*.rec"))):
            before = path.read_bytes()
            refusal = self.stallprof("export", "run", "--to", "pprof", "-o", path, status=1)
            self.assertIn("would be lost", refusal.stderr)
            self.assertEqual(path.read_bytes(), before)

    def test_a_failed_export_leaves_the_old_file_and_no_part_of_a_new_one(self):
        self.record("true")
        self.report("summary")
        old = self.directory / "old.pb"
        old.write_text("yesterday's")
        old.chmod(0o640)
        before = set(self.directory.iterdir())
        for name in ("old.pb", "new.pb"):
            failed = self.execute("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh",
                                  STALLPROF, "export", "run", "--to", "pprof", "-o", name, status=1)
            self.assertIn(f"cannot write to {name}", failed.stderr)
        self.assertEqual((set(self.directory.iterdir()), old.read_text()), (before, "yesterday's"))
        self.stallprof("export", "run", "--to", "pprof", "-o", old)
        self.assertEqual((old.read_bytes()[:2], old.stat().st_mode & 0o777), (b"\x1f\x8b", 0o640))

    def test_a_file_that_is_mounted_by_itself_is_written(self):
        self.record("true")
        for name in ("outside.pb", "inside.pb"):
            (self.directory / name).touch()
        mounted = ["unshare", "-rm", "sh", "-c", 'mount --bind outside.pb inside.pb && exec "$@"',
                   "sh"]
        if self.execute(*mounted, "true", status=None).returncode != 0:
            self.skipTest("mounts are not allowed here")
        self.execute(*mounted, STALLPROF, "export", "run", "--to", "pprof", "-o", "inside.pb")
        self.assertEqual((self.directory / "outside.pb").read_bytes()[:2], b"\x1f\x8b")
        self.assertEqual(list(self.directory.glob("inside.pb.*")), [])


class Pandas(ExportCase):
    def test_the_documented_script_finds_the_hot_function(self):
        debians_python = "/usr/bin/python3"
        self.need(debians_python)
        if self.execute(debians_python, "-c", "import pandas", status=None).returncode != 0:
            self.skipTest("pandas is not installed")
        self.record_inlined()
        expected = self.seconds("inner", "self")
        page = (TESTS.parent / "docs/exports.md").read_text()
        script = re.search("```python\n(.*?)```", page, re.DOTALL)[1]
        output = self.execute(debians_python, "-c", script).stdout
        printed = float(re.search(r"\binner +([\d.]+)", output)[1])
        self.assertAlmostEqual(printed, expected, places=4)
