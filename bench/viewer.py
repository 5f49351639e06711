"""The viewer's page for 1,000 synthetic ranks and over 100,000 call paths, in Chromium."""

import contextlib
import importlib
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from suite import ROOT, Suite

RANKS = 1000
SAMPLES = 3000
PEERS = 100
TABS = ("calls", "flame", "data", "source", "timeline", "ranks", "mpi", "topology", "tables")
# Resolves in the frame after the one that shows the view.
PAINTED = """const done = arguments[0];
  const wait = () =>
    requestAnimationFrame(document.querySelector("nav") ? () => setTimeout(done) : wait);
  wait();"""


def add_messages(database: sqlite3.Connection) -> None:
    """The ranks are copies of a serial run, so their traffic is made up."""
    database.execute("""INSERT INTO call_sites SELECT (SELECT count(*) FROM call_sites), id,
                        'MPI_Send', 0, 0 FROM call_kinds WHERE name = 'point_to_point'""")
    site, first = (database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                   for table in ("call_sites", "calls"))
    database.executemany(
        "INSERT INTO calls VALUES (?, ?, ?, NULL, ?, 1, 1, ?, 10, 1000000, 10, ?, 0)",
        [(first + rank * PEERS + step, rank, site - 1, (rank + 1 + step * step) % RANKS,
          1 << step % 20, 10 << step % 20) for rank in range(RANKS) for step in range(PEERS)])


def make_profile(suite: Suite) -> tuple[Path, int]:
    """Return it, and the number of call paths that samples end in."""
    program, real, run = (suite.scratch / name for name in ("many_paths", "real", "synthetic"))
    for command in (
            ["cc", "-O2", "-g", ROOT / "bench/inputs/many_paths.c", "-o", program],
            [suite.stallprof, "run", "-q", "-e", "time@f8000", "-o", real, program],
            [suite.build / "bench/generate_ranks", real, run, RANKS, SAMPLES],
            [suite.stallprof, "report", run]):
        subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    with contextlib.closing(sqlite3.connect(run / "profile.db")) as database, database:
        add_messages(database)
        paths = database.execute("SELECT count(DISTINCT path_id) FROM totals").fetchone()[0]
    return run / "profile.db", paths


def large_page(suite: Suite) -> None:
    print("\nThe viewer", flush=True)
    profile, paths = make_profile(suite)
    page = suite.scratch / "large.html"
    start = time.monotonic()
    subprocess.run([suite.stallprof, "view", profile, "-o", page], check=True)
    print(f"{RANKS} ranks, {paths} call paths: written in {time.monotonic() - start:.1f} s")
    megabytes = page.stat().st_size / 1e6
    suite.judge("viewer's page", f"{megabytes:.1f} MB", "20 MB", megabytes < 20 and paths >= 1e5)

    sys.path.append(str(ROOT))
    browser = importlib.import_module("tests.browser").start_browser()
    try:
        seconds = {}
        for tab in ("summary", *TABS):
            browser.get("about:blank")
            start = time.monotonic()
            browser.get(f"{page.as_uri()}#tab={tab}")
            browser.execute_async_script(PAINTED)
            seconds[tab] = time.monotonic() - start
            print(f"  opened on {tab:9} {seconds[tab]:.2f} s", flush=True)
        errors = browser.get_log("browser")
    finally:
        browser.quit()
    slowest = max(seconds.values())
    suite.judge("viewer opens on its slowest view", f"{slowest:.2f} s", "2 s",
                slowest < 2 and not errors)
