"""Builds, serialises and drops many small records; run with PYTHONMALLOC=malloc."""
import json
from typing import Any

total = 0
for turn in range(12):
    rows: Any = [{"id": i, "name": f"r{turn}-{i}", "tags": [i % 7, str(i), i * 0.5]}
                 for i in range(40000)]
    rows = json.loads(json.dumps(rows))
    rows.sort(key=lambda row: row["name"][::-1])
    total += sum(len(row["name"]) for row in rows)
print("checksum", total)
