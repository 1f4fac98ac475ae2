"""CPython's side of the benchmark `library`: library.py JOB FOLDER prints its best seconds and its answer."""

import json
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

TRIES = 5
ROWS = 1_000_000


def grep(folder: Path, pattern: str) -> Callable[[], int]:
    # Both sides search files that are in memory. Each is searched whole, which is CPython's quickest way.
    files = {path.name: path.read_text() for path in sorted(folder.glob("*.log"))}
    compiled = re.compile(pattern)

    def work() -> int:
        hits = []
        for name, text in files.items():
            line = 1
            counted = 0
            while found := compiled.search(text, counted):
                start = text.rfind("\n", 0, found.start()) + 1
                end = text.index("\n", found.start())
                line += text.count("\n", counted, start)
                hits.append({"path": name, "line": line, "text": text[start:end]})
                counted = end
        return len(hits)

    return work


def read_json(folder: Path) -> Callable[[], int]:
    text = (folder / "orders.json").read_text()
    return lambda: len(json.loads(text))


def write_json(folder: Path) -> Callable[[], int]:
    orders = json.loads((folder / "orders.json").read_text())
    return lambda: len(json.dumps(orders, separators=(",", ":")))


def make_rows() -> list[dict[str, Any]]:
    return [{"team": f"team-{i * 7919 % 1000}", "score": i % 97} for i in range(ROWS)]


def group_by_field() -> Callable[[], int]:
    rows = make_rows()

    def work() -> int:
        groups = defaultdict(list)
        for row in rows:
            groups[row["team"]].append(row)
        return len(groups)

    return work


def group_by_computed() -> Callable[[], int]:
    rows = make_rows()

    def work() -> int:
        groups = defaultdict(list)
        for row in rows:
            groups[row["score"] // 10].append(row)
        return len(groups)

    return work


def count_by_field() -> Callable[[], int]:
    rows = make_rows()
    return lambda: len(Counter(row["team"] for row in rows))


def main() -> None:
    folder = Path(sys.argv[2])
    jobs: dict[str, Callable[[], Callable[[], int]]] = {
        "grep a word": lambda: grep(folder, "timeout"),
        "grep a pattern": lambda: grep(folder, r"status=5\d\d"),
        "read JSON": lambda: read_json(folder),
        "write JSON": lambda: write_json(folder),
        "group by a field": group_by_field,
        "group by a computed key": group_by_computed,
        "count by a field": count_by_field,
    }
    work = jobs[sys.argv[1]]()
    best = float("inf")
    answer = 0
    for _ in range(TRIES):
        began = time.perf_counter()
        answer = work()
        best = min(best, time.perf_counter() - began)
    print(best, answer)


if __name__ == "__main__":
    main()
