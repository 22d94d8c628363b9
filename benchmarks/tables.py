"""Writes the JSON results into the docs, between `<!-- table SUITE -->` and `<!-- end -->`."""

import json
import re
from pathlib import Path

from benchmarks.harness import RESULTS, Figures

DOCS = Path(__file__).parent.parent / "docs"
MARKED = re.compile(r"(<!-- table (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARES = {"analogies", "agreement", "analogies before", "kept", "share of peak"}


def update_docs() -> None:
    for page in DOCS.glob("*.md"):
        page.write_text(MARKED.sub(lambda m: m[1] + table(m[2]) + m[3], page.read_text()))


def table(suite: str) -> str:
    path = RESULTS / f"{suite}.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    everyone = [figures for case in results.values() for figures in case["contenders"].values()]
    columns = list(dict.fromkeys(n for f in everyone for n in f if n not in ("seconds", "runs")))
    columns.sort(key=lambda name: name != "megabytes")
    rows = [
        ["case", "program", "time", "speed", *columns],
        ["---"] * 2 + ["---:"] * (2 + len(columns)),
    ]
    for name, case in results.items():
        peer = next(iter(case["contenders"].values()))
        for program, figures in case["contenders"].items():
            ratio = peer["seconds"] / figures["seconds"]
            speed = "" if figures is peer else f"{ratio:{'.1f' if ratio >= 1 else '.2g'}}×"
            cells = [_cell(column, figures) for column in columns]
            rows.append([name * (figures is peer), program, _time(figures), speed, *cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _time(figures: Figures) -> str:
    seconds, runs = figures["seconds"], figures.get("runs", [])
    text = f"{seconds:.4g} s" if seconds >= 100 else f"{seconds:.3g} s"
    text = text if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    return f"{text} ±{(max(runs) - min(runs)) / 2 / seconds:.0%}" if len(runs) > 1 else text


def _cell(column: str, figures: Figures) -> str:
    if column not in figures:
        return ""
    if column == "megabytes" or figures[column] >= 100:
        return f"{figures[column]:,.0f}"
    if column in SHARES:
        return f"{figures[column]:.1%}"
    return f"{figures[column]:.3f}" if figures[column] >= 1e-3 else f"{figures[column]:.1g}"
