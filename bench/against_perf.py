#!/usr/bin/env python3
"""Compare the top functions of a stallprof profile with those of a perf.data of the same run.

Record both at once:   perf record -e cpu-clock:u -F 997 stallprof run -o DIR PROGRAM
Functions are matched by module and address, so that stripped and inlined code count too.
"""

import argparse
import bisect
import math
import re
import sqlite3
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

Function = tuple[str, int]  # A file, and a start address in it.

# Each sampled instruction in user mode, with the function that it is physically in.
LEAVES = """
WITH RECURSIVE up(path_id, samples, weight) AS (
  SELECT path_id, samples, weight FROM totals WHERE event_id = 0
  UNION ALL
  SELECT parent_id, samples, weight FROM up JOIN paths ON paths.id = path_id
  JOIN locations ON locations.id = location_id WHERE inlined)
SELECT modules.path, address, functions.name, samples, weight
FROM up JOIN paths ON paths.id = path_id JOIN locations ON locations.id = location_id
JOIN functions ON functions.id = function_id JOIN modules ON modules.id = module_id
WHERE NOT inlined
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


@cache
def function_starts(path: str) -> list[int]:
    frames = output_of("readelf", "--debug-dump=frames,no-follow-links", path)
    return [0, *sorted(int(start, 16) for start in re.findall(r" pc=(\w+)\.\.", frames))]


@cache
def code_bias(path: str) -> int:
    """What to add to an offset in the file's code to get its address."""
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E ", output_of("readelf", "-lW", path))
    return int(segment[2], 16) - int(segment[1], 16) if segment else 0


@cache
def real_path(path: str) -> str:
    return str(Path(path).resolve())


def function_at(path: str, address: int) -> Function:
    starts = function_starts(real_path(path))
    return real_path(path), starts[bisect.bisect(starts, address) - 1]


def perf_samples(data: str) -> Counter[Function]:
    text = output_of("perf", "script", "-i", data, "-F", "comm,ip,dso", "--show-mmap-events")
    mappings: dict[str, list[tuple[int, int, int]]] = {}
    counts: Counter[Function] = Counter()
    for line in text.splitlines():
        if mapped := re.search(r"\[(\w+)\((\w+)\) @ (\w+) .*\]: r-xp (/.*)", line):
            start, size, offset = (int(mapped[i], 16) for i in (1, 2, 3))
            mappings.setdefault(mapped[4], []).insert(0, (start, size, offset))
        elif sample := re.match(r" *(.*?) +([0-9a-f]+) \((/.*)\)$", line):
            if sample[1] in ("stallprof", "signal-witness", "mpirun") or "sampler" in sample[3]:
                continue
            pc, path = int(sample[2], 16), sample[3]
            for start, size, offset in mappings.get(path, []):
                if start <= pc < start + size:
                    counts[function_at(path, pc - start + offset + code_bias(path))] += 1
                    break
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", help="a profile.db")
    parser.add_argument("perf_data")
    parser.add_argument("--top", type=int, default=5)
    args = parser.parse_args()

    weights: Counter[Function] = Counter()
    names = {}
    squares = 0.0
    for path, address, name, samples, weight in sqlite3.connect(args.profile).execute(LEAVES):
        function = function_at(path, address)
        weights[function] += weight
        names[function] = name
        squares += weight**2 / samples
    theirs = perf_samples(args.perf_data)
    effective_samples = weights.total() ** 2 / squares

    worst = 0.0
    for function, count in theirs.most_common(args.top):
        ours, perf = weights[function] / weights.total(), count / theirs.total()
        error = math.sqrt(perf * (1 - perf) * (1 / effective_samples + 1 / theirs.total()))
        deviations = abs(ours - perf) / max(error, 1e-9)
        worst = max(worst, deviations)
        print(f"stallprof {ours:6.1%}  perf {perf:6.1%}  {deviations:3.1f} standard errors  "
              f"{names.get(function, function)}")
    sys.exit(worst > 3)


if __name__ == "__main__":
    main()
