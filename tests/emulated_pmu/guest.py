"""An AArch64 build of stallprof, as an ordinary user on a real kernel with an emulated PMU."""

import json
import os
import shutil
from pathlib import Path

from tests.harness import TESTS, Case
from tests.transparency import check

GUEST = Path(os.environ["STALLPROF_GUEST"])
CASES = ["altstack_segv", "big_frames", "cancel_threads", "coroutines", "deep_recursion",
         "dlopen_same_address", "end_sigkill", "exec_chain", "fork_wait_all", "malloc_api",
         "own_sigurg", "signal_state", "sigwait_blocked"]


class GuestCase(Case):
    def setUp(self):
        super().setUp()
        self.payload = self.directory / "payload"
        for part in ("bin", "lib"):
            shutil.copytree(GUEST / "build" / part, self.payload / part)

    def boot(self, script, shift=0, paranoid=2, cpu="cortex-a57", user="user"):
        """Run a script in the guest, and return the directory with what it wrote to $OUT. Each
        instruction takes 2^shift nanoseconds there."""
        settings = {"GUEST_OUT": str(self.directory / "out"), "GUEST_TIMEOUT": "500",
                    "GUEST_SHIFT": str(shift), "GUEST_PARANOID": str(paranoid), "GUEST_CPU": cpu,
                    "GUEST_USER": user}
        self.execute(TESTS / "emulated_pmu/run.sh", GUEST / "guest", self.payload,
                     f"export PATH=$PWD/bin:$PATH; {script}", env=settings)
        return self.directory / "out"

    def cross_build(self, name, *flags):
        self.build(name, *flags, compiler="aarch64-linux-gnu-gcc",
                   output=f"payload/{Path(name).stem}")


class Guest(GuestCase):
    def test_counter_overflow_and_the_timer_give_the_known_call_paths(self):
        self.cross_build("phases.c", "-mbranch-protection=standard")
        self.cross_build("touch_pages.c")
        out = self.boot(
            "set -e; stallprof run -q -o run -e cycles@1000003 -e time ./phases 0.8; "
            "for event in cycles time; do "
            "stallprof report run --view functions --format json --event $event >$OUT/$event; "
            "done; stallprof run -q -o pages -e page-faults@1 ./touch_pages; "
            "stallprof report pages --view data --format json >$OUT/pages", shift=2)
        for event, source in [("cycles", "hardware"), ("time", "timer")]:
            report = json.loads((out / event).read_text())
            totals = {row["name"]: row["total"] for row in report["rows"]}
            self.assertAlmostEqual(totals["heavy"], 0.6, delta=0.03)
            self.assertAlmostEqual(totals["light"], 0.2, delta=0.03)
            self.assertGreater(report["run"]["complete_stacks"], 0.99)
            self.assertIn((event, source),
                          [(entry["name"], entry["source"]) for entry in report["run"]["events"]])
        pages = {r["name"]: r["samples"] for r in json.loads((out / "pages").read_text())["rows"]}
        self.assertEqual((pages["malloc_1000 < main"], pages["global_300"]), (1000, 300))

    def test_timer_works_where_perf_events_are_forbidden(self):
        self.cross_build("phases.c")
        out = self.boot("stallprof run -e cycles true 2>$OUT/refusal; "
                        "stallprof run -e time@f1000 ./phases 0.4 2>$OUT/screen",
                        shift=4, paranoid=3)
        self.assertIn("perf_event_paranoid is 3", (out / "refusal").read_text())
        self.assertRegex((out / "screen").read_text(), r"(?s)the kernel's tick.* burn[ ,]")

    def test_transparency_cases(self):
        sources = {path.stem: path for path in (TESTS / "transparency/cases").iterdir()}
        script = ""
        for name in CASES:
            for command in check.directives(sources[name], "build"):
                self.execute("sh", "-c", "aarch64-linux-gnu-" + command,
                             env={"SRC": str(sources[name]), "OUT": str(self.payload / name)})
            script += (f"./{name} >$OUT/{name}.bare; echo $? >>$OUT/{name}.bare; "
                       f"stallprof run -q -o run-{name} ./{name} >$OUT/{name}; "
                       f"echo $? >>$OUT/{name}; "
                       f"stallprof export run-{name} --to folded >$OUT/{name}.folded; ")
        out = self.boot(script, shift=3)
        for name in CASES:
            with self.subTest(name):
                self.assertEqual((out / name).read_text(), (out / f"{name}.bare").read_text())
                folded = check.Outcome("0", (out / f"{name}.folded").read_text(), "")
                self.assertIsNone(check.judge_profile(folded, check.expectations(sources[name])))
