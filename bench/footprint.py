"""What the sampler adds to a program's memory, and whether it keeps up with many threads."""

import json
from pathlib import Path
from typing import Any

from suite import ROOT, Suite, output_of, print_table

MB = 1_000_000


def compiled(suite: Suite, name: str) -> Path:
    program = suite.new_directory() / name
    output_of("gcc", "-O2", "-pthread", ROOT / f"tests/programs/{name}.c", "-o", program)
    return program


def figures(*command: object) -> Any:
    return json.loads(output_of(*command))


def memory(suite: Suite) -> None:
    program = compiled(suite, "churning_heap")

    def added_bytes(threads: int, heap_mb: int, seconds: int) -> int:
        command = [program, threads, heap_mb, seconds]
        profiled = figures(*suite.prefix(suite.new_directory()), *command)
        return int(profiled["resident_bytes"] - figures(*command)["resident_bytes"])

    rows = [["threads", "heap, MB", "seconds", "added, MB"]]
    for threads, heap_mb, lengths in ((1, 50, (2, 20)), (1, 2000, (2,)), (64, 64, (2,))):
        added = [added_bytes(threads, heap_mb, seconds) for seconds in lengths]
        rows += [[str(threads), str(heap_mb), str(seconds), f"{each / MB:.2f}"]
                 for seconds, each in zip(lengths, added)]
        limit = 4 * MB + 256_000 * threads
        suite.judge(f"memory, {threads} threads and {heap_mb} MB", f"{max(added) / MB:.2f} MB",
                    f"under {limit / MB:.2f} MB", max(added) < limit)
        if len(added) > 1:
            # Within the noise of where libraries land, and one ring that fills.
            suite.judge("  over ten times the length", f"{(added[1] - added[0]) / MB:+.2f} MB",
                        "flat", added[1] - added[0] < MB / 4)
    print_table("Resident memory, in a program that keeps replacing small blocks", rows)


def threads(suite: Suite) -> None:
    program = compiled(suite, "many_threads")
    limits = ["prlimit", "--nofile=1024:", "--memlock=65536:"]
    for name, total, alive, work_us in (("2,000 live threads", 2000, 2000, 1000),
                                        ("100,000 short threads", 100_000, 4, 100),
                                        ("100,000 empty threads", 100_000, 4, 0)):
        run = suite.new_directory()
        truth = figures(*limits, *suite.prefix(run), program, total, alive, work_us)
        rows = suite.report(run, "threads")["rows"]
        ratio = sum(row["user_seconds"] + row["kernel_seconds"] for row in rows) / truth["seconds"]
        suite.judge(name, f"{len(rows) - 1:,} listed, {ratio:.3f} of getrusage", "all, within 10%",
                    len(rows) == total + 1 and abs(ratio - 1) <= 0.1)
