"""Clicks through the viewer in Chromium, and holds its figures against `report --format json`."""

import base64
import csv
import gzip
import io
import json
import math
import re
import shutil
import sqlite3
import unittest
from urllib.parse import parse_qs, urlparse

from tests import mpi
from tests.browser import BrowserCase
from tests.events.synthetic import run_on
from tests.harness import INCLUDE, ON_X86, TESTS, Case

MARKUP = "</script><img src=x onerror=alert(1)>"
ENTER, ESCAPE, LEFT, UP, RIGHT, DOWN = "\ue007", "\ue00c", "\ue012", "\ue013", "\ue014", "\ue015"


class ViewerCase(BrowserCase):
    def assert_figures(self, shown, expected):
        """The page has times in whole microseconds."""
        self.assertEqual(len(shown), len(expected), (shown, expected))
        for one, other in zip(shown, expected):
            self.assertAlmostEqual(one, other, delta=2e-4, msg=(shown, expected))

    def assert_flat(self, *filters):
        self.click("#tab-calls")
        self.click("#arrange-flat")
        shown = self.grid("#grid-calls")
        rows = self.report("functions", *filters)["rows"]
        self.assertEqual(len(shown), min(len(rows), 150))
        for name, figures in shown:
            namesakes = [[row[key] for key in ("weight", "self", "total")]
                         for row in rows if row["name"] == name]
            self.assert_figures(figures, min(namesakes, key=lambda own: math.dist(own, figures)))

    def state(self):
        fragment = urlparse(self.browser.current_url).fragment
        return {key: value for key, [value] in parse_qs(fragment).items()}


class Code(ViewerCase):
    def setUp(self):
        super().setUp()
        self.record(self.build("phases.c"), "0.4")
        self.view()

    def test_the_panes_agree_with_the_reports(self):
        run = self.report("summary")["run"]
        self.assertIn(f"{run['samples']} samples", self.text(".headline"))
        self.assertEqual(self.table("code")[0]["code"].split(",")[0], "burn")
        self.click("#tab-calls")
        self.click("#hot-path")
        self.click("#hot-path")
        tree = self.report("tree")["rows"]
        heavy = next(i for i, row in enumerate(tree) if row["name"] == "heavy")
        shown = self.grid("#grid-calls")
        for (name, figures), row in list(zip(shown, tree))[:heavy + 2]:
            self.assertEqual(name, row["name"])
            self.assert_figures(figures[1:], [row["total"], row["self"]])

        self.click("#arrange-bottom-up")
        self.choose("calls", "burn")
        self.press(RIGHT)
        callers = self.report("callers")["rows"]
        for (name, figures), row in zip(self.grid("#grid-calls")[:2], callers):
            self.assertEqual(name, row["name"])
            self.assert_figures(figures[1:], [row["total"]])
        lanes = {name.split()[0]: figures for name, figures in self.grid("#grid-lanes")[1:]}
        self.assert_figures(lanes["helper"],
                            [self.rows("functions", "--thread", "helper")["burn"]["weight"]])
        self.assert_flat()

    def test_the_flame_graph_zooms_and_searches_by_keyboard(self):
        functions = self.rows("functions")

        def width(name):
            return self.find(f"#flame [data-name={name}]").size["width"] / self.find(
                "#flame").size["width"]

        self.press("3")
        self.assertAlmostEqual(width("heavy"), functions["heavy"]["total"], delta=0.005)
        self.press("/", "LIGHT")
        self.assert_figures([float(self.find("#found").get_attribute("data-value"))],
                            [functions["light"]["total"]])
        self.assertEqual([frame.text for frame in self.all("#flame .match")], ["light"])
        self.click("#flame [data-name=main]")
        self.press(DOWN, RIGHT, ENTER)
        self.assertAlmostEqual(width("light"), 1, delta=0.005)
        self.press(UP)
        self.assertIn("main", self.text("#status-flame"))
        self.press(ESCAPE)
        self.assertLess(width("light"), 0.5)

    def test_a_span_or_a_lane_on_the_timeline_filters_the_rest_and_stays_in_the_url(self):
        self.click("#tab-timeline")
        self.drag("#timeline", (500, 60), (900, 60))
        span = ["--from", self.state()["from"], "--until", self.state()["until"]]
        self.assert_flat(*span)
        self.click("#theme")
        before = self.text(), self.find("body").value_of_css_property("background-color")
        self.open("#" + urlparse(self.browser.current_url).fragment)
        self.assertEqual((self.text(), self.find("body").value_of_css_property("background-color")),
                         before)
        self.press("t", ESCAPE)
        self.assertNotEqual(self.find("body").value_of_css_property("background-color"), before[1])
        self.click("#tab-timeline")
        self.drag("#timeline", (100, 170), (100, 180))
        self.assert_flat("--thread", "helper")
        self.visit_every_tab()

    def test_the_source_has_each_lines_cost_unless_it_is_left_out(self):
        self.follow("burn")
        lines = [row for row in self.report("lines")["rows"] if row["name"] == "burn"]
        for row in lines:
            cells = self.all(f"#listing [data-line='{row['line']}'] [data-value]")
            self.assert_figures([float(cell.get_attribute("data-value")) for cell in cells],
                                [row["self"], row["total"]])
        with open(lines[0]["file"]) as source:
            hottest = source.readlines()[lines[0]["line"] - 1].strip()
        self.assertIn(hottest, self.text("#listing"))
        loop = self.report("loops")["rows"][0]
        self.assertIn(round(loop["self"], 3), [round(float(cell.get_attribute("data-value")), 3)
                                               for cell in self.all("#listing .loop [data-value]")])
        for flags, is_there in (([], True), (["--no-source"], False)):
            self.view("run", *flags)
            packed = re.search(r'id="data".*?>(.*?)<', self.page.read_text())[1]
            data = gzip.decompress(base64.b64decode(packed)).decode()
            self.assertEqual(json.dumps(hottest)[1:-1] in data, is_there)
        self.follow("burn")
        self.assertIn("--no-source", self.text())


class Data(ViewerCase):
    def test_structures_and_code_narrow_each_other(self):
        """On the stored run of hot_field.c and others."""
        shutil.copytree(TESTS / "formats/4", self.directory / "run")
        stored = {"profile": "run/profile.db"}
        self.view("run/profile.db")
        field = self.report("fields", **stored)["rows"][0]
        self.click("#tab-data")
        shown = self.grid("#grid-structures")
        rows = [row for row in self.report("data", **stored)["rows"] if row["kind"] != "none"]
        self.assert_figures([figures[0] for _, figures in shown], [row["share"] for row in rows])
        name = next(name for name, _ in shown if field["data"] in name)
        self.choose("structures", name)
        [(mass, figures), *_] = self.grid("#fields")
        self.assertEqual(mass, "mass")
        self.assert_figures(figures, [field[key] for key in ("share", "unfiltered_share", "offset",
                                                             "bytes")])
        waiter = self.report("functions", "--data", field["data"], **stored)["rows"][0]["name"]
        self.assertEqual(self.grid("#grid-waiters")[0][0], waiter)
        self.choose("waiters", waiter)
        self.assertEqual(self.grid("#grid-structures")[0][0], name)
        self.assertLess(len(self.grid("#grid-structures")), len(shown))
        self.follow("Its source")
        self.follow("waits for")
        self.assertEqual(self.grid("#fields")[0][0], "mass")

    def test_every_schema_opens_and_every_table_is_the_reports(self):
        for sample in sorted((TESTS / "formats").iterdir()):
            self.view(sample / "profile.db")
            self.visit_every_tab()
            if sample.name not in ("4", "5"):
                continue
            self.click("[id='columns-all columns']")
            for view in [name for name, [count] in self.grid("#grid-views") if count]:
                self.browser.execute_script(
                    "location.hash = arguments[0]; dispatchEvent(new Event('hashchange'))",
                    f"tab=tables&columns=all+columns&table={view}")
                rows = self.report(view, "--top", "200", profile=sample / "profile.db")["rows"]
                shown = self.table(view)
                self.assertEqual(shown, [{key: row[key] for key in shown[0]} for row in rows], view)

    def test_regions_by_thread(self):
        shutil.copytree(TESTS / "formats/2", self.directory / "run")
        self.view("run/profile.db")
        self.click("#tab-ranks")
        self.click("#bars-regions")
        sweeps = [row for row in self.table("regions") if row["region"] == "sweep"]
        bars = [float(bar.get_attribute("data-value")) for bar in self.all("[data-part=sweep]")]
        expected = [self.rows("regions", "--thread", re.search(r"tid (\d+)", row["name"])[1],
                              profile="run/profile.db")["sweep"] for row in sweeps]
        self.assertEqual(len(expected), 2)
        self.assert_figures(bars, [row["exclusive_seconds"] for row in expected])
        self.assertEqual([(row["count"], row["utilisation"]) for row in sweeps],
                         [(row["count"], row["utilisation"]) for row in expected])

    @unittest.skipUnless(ON_X86, "the synthetic CPU is an x86-64")
    def test_the_roofline_has_the_rates_of_a_synthetic_cpu(self):
        self.need_perf_events()
        run_on(self, "skylake-sp")
        self.view("run", "--event", "cycles")
        self.click("#tab-roofline")
        point = self.find("#roofline [data-name=gather]")
        self.assert_figures([float(point.get_attribute(f"data-{key}"))
                             for key in ("mflips", "intensity")], [2000, 4])
        self.click("#tab-calls")
        self.choose("measures", "instructions")
        self.assert_figures(self.grid("#grid-calls")[0][1][:1], [0.4 * 9e8])
        self.view("run")
        self.click("#tab-data")
        self.assert_figures([figures[0] for _, figures in self.grid("#grid-structures")],
                            [60 / 69, 9 / 69])
        self.visit_every_tab()


class Parallel(ViewerCase):
    def point_at(self, selector, x, y):
        self.browser.execute_script(
            """const box = arguments[0].getBoundingClientRect();
               for (const type of ["mousemove", "pointermove"]) arguments[0].dispatchEvent(
                   new MouseEvent(type, {clientX: box.x + box.width * arguments[1],
                                         clientY: box.y + box.height * arguments[2]}));""",
            self.find(selector), x, y)

    def test_a_traced_job_shows_its_waits_messages_and_grid(self):
        program = mpi.build(self, "openmpi", "mpi_waits.c")
        mpi.run(self, "openmpi", 3, "--trace", program, "0.3", "late_sender")
        self.view()
        self.visit_every_tab()
        waits = [row for row in self.report("waits")["rows"] if row["pattern"] == "late_sender"]
        self.click("#tab-calls")
        self.choose("measures", "late sender")
        self.press("h")
        self.assertIn("MPI_Recv", self.text("#selected-calls"))
        self.assert_figures(dict(self.grid("#grid-lanes"))["rank 1"], [waits[0]["seconds"]])

        self.click("#tab-topology")
        self.point_at("#map-topology", 0.5, 0.6)
        self.assertRegex(self.text("#status-topology"), rf"rank 1 .*: {waits[0]['seconds']:.3f} s")
        self.click("#tab-mpi")
        self.point_at("#map-matrix", 0.5, 0.2)
        self.assertEqual(self.text("#status-matrix"), "From rank 0 to rank 1: 4 B")
        self.assertEqual([row["seconds"] for row in self.table("mpi")],
                         [row["seconds"] for row in self.report("mpi")["rows"]])
        self.assertEqual(sum(int(bar.get_attribute("data-value")) for bar in self.all(".stack i")),
                         sum(row["bytes"] for row in self.report("messages")["rows"]))
        self.click("#tab-ranks")
        self.assert_figures(
            sorted(float(bar.get_attribute("data-value")) for bar in self.all("[data-part=MPI]")),
            sorted(row["mpi_seconds"] for row in self.report("threads")["rows"]
                   if row["mpi_seconds"]))

        [receive] = [row for row in self.report("trace")["rows"] if row["call"] == "MPI_Recv"]
        self.open(f"#tab=timeline&from={receive['time'] + 0.1}&until={receive['time'] + 0.2}")
        self.find("#filter-ranks").send_keys("1", ENTER)
        self.point_at("#timeline", 0.6, 0.2)
        self.assertIn(f"in MPI_Recv for {receive['seconds']:.3f} s", self.text("#status-timeline"))
        self.click("#wider")
        self.click("#wider")
        self.click("#wider")
        self.assert_flat("--rank", "1")


class Names(ViewerCase):
    def test_markup_and_formulas_stay_text(self):
        program = self.build("hostile_names.c", INCLUDE)
        self.record("--trace", program)
        self.assertEqual(self.rows("regions").keys(), {MARKUP, "=1+1"})
        with sqlite3.connect(self.directory / "run/profile.db") as database:
            database.executemany("UPDATE functions SET name = ? WHERE name = ?",
                                 [(MARKUP, "markup"), ("=1+1", "formula")])
        database.close()
        odd = shutil.copy(self.directory / "run/profile.db", self.directory / "<img src=x>.db")
        for profiles, tabs in (([odd], ("summary", "calls", "flame", "source", "tables")),
                               ([odd, "run"], ("difference", "flame", "runs"))):
            self.view(*profiles)
            texts = self.visit_every_tab()
            for tab in tabs:
                self.click(f"#tab-{tab}")
                self.assertEqual(self.all("img, body script"), [])
                self.assertIn(MARKUP, texts[tab], tab)
                self.assertIn("=1+1", texts[tab], tab)
            self.assertIn("<img src=x>", self.browser.title)
        for command in (["report", odd], ["diff", odd, odd]):
            for view in ("functions", "regions"):
                text = self.stallprof(*command, "--view", view, "--format", "csv").stdout
                names = {row["name"] for row in csv.DictReader(io.StringIO(text))}
                self.assertLessEqual({MARKUP, "'=1+1"}, names)

    def test_a_run_without_samples_and_a_damaged_url_still_open(self):
        self.record("true")
        self.view()
        self.visit_every_tab()
        self.view(TESTS / "formats/5/profile.db")
        for fragment in ("#tab=x&measure=999&path=7.x&zoom=..&data=-3&function=1e9&lanes=900",
                         "#from=5&until=1&table=constructor&paint=9999&sort-functions=-y"):
            self.open(fragment)
            self.visit_every_tab()


class Comparisons(ViewerCase):
    def test_two_runs_give_a_differential_flame_graph_and_more_a_table(self):
        program = self.build("three_parts.c")
        for factor in ("1", "2", "0.1"):
            self.record("-e", "time@f250", program, factor, output=f"x{factor}")
        self.view("x1", "x2")
        diff = self.stallprof("diff", "x1", "x2", "--format", "json").stdout
        shown = self.table("functions")
        self.assertEqual(shown, [{key: row[key] for key in shown[0]}
                                 for row in json.loads(diff)["rows"]])
        self.click("#tab-flame")
        colours = {name: self.find(f"#flame [data-name={name}]").value_of_css_property(
            "background-color") for name in ("assemble", "solve", "output")}
        self.assertEqual(colours["assemble"], colours["output"])
        self.assertNotEqual(colours["assemble"], colours["solve"])
        self.click("#flame [data-name=solve]")
        self.assertRegex(self.text("#status-flame"), r"\+\d+%, beyond the error\): solve")
        self.visit_every_tab()

        self.view("x1", "x2", "x0.1")
        self.assertEqual([row["configuration"] for row in self.table("runs")], ["1", "2", "0.1"])
        self.assertEqual(self.table("runs")[1]["wall_seconds"],
                         self.report("summary", profile="x2")["run"]["wall_seconds"])
        self.assertEqual(self.table("functions")[0]["x2"],
                         self.rows("functions", profile="x2")["solve"]["weight"])


class PageFile(Case):
    def test_it_is_named_after_the_newest_run_and_replaces_no_profile(self):
        self.record("true")
        self.assertIn("run.html", self.stallprof("view").stderr)
        self.assertEqual(self.stallprof("view", "-o", "-").stdout,
                         (self.directory / "run.html").read_text())
        self.assertIn("would be lost",
                      self.stallprof("view", "-o", "run/profile.db", status=1).stderr)
        self.assertIn("cannot write", self.stallprof("view", "-o", "no/such.html", status=1).stderr)
        self.assertIn("absent", self.stallprof("view", "run", "absent", status=1).stderr)
