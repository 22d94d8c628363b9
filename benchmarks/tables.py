"""Writes the JSON results into the docs, between `<!-- table SUITE -->` and `<!-- end -->`."""

import json
import math
import re
from collections.abc import Callable, Container
from pathlib import Path

from benchmarks.harness import RESULTS, Figures

DOCS = Path(__file__).parent.parent / "docs"
MARKED = re.compile(r"(<!-- table (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARES = {
    "analogies",
    "MSR",
    "accuracy",
    "agreement",
    "analogies before",
    "kept",
    "probe",
    "neighbours",
    "moved",
    "stayed",
    "share of peak",
    "score",
    "purity",
    "name gap",
}
COUNTS = {"megabytes", "rounds", "steps", "tasks", "found", "splits with a flag", "words flagged"}

Rows = list[list[str]]


def update_docs(suites: Container[str] | None = None) -> None:
    """Rewrite the tables of the given suites, or of all."""
    for page in DOCS.rglob("*.md"):
        write_marked(page, lambda suite: table(suite) if not suites or suite in suites else None)


def write_marked(page: Path, table_of: Callable[[str], str | None]) -> None:
    """Replace each marked table of a page, unless `table_of` gives None for its name."""

    def rewrite(marked: re.Match[str]) -> str:
        start, name, end = marked.groups()
        text = table_of(name)
        return marked[0] if text is None else start + text + end

    page.write_text(MARKED.sub(rewrite, page.read_text("utf-8")), "utf-8")


def table(suite: str) -> str:
    """Return a suite's results as a Markdown table, with a line that says which code ran."""
    results = read_results(suite)
    layouts = {"operations": _ranking, "scale": _growth, "kernels": _shares, "compression": _sizes}
    layouts["serial_share"] = _serial_shares
    lines = markdown(layouts.get(suite, _comparison)(results))
    return f"{lines}\n{provenance(results)}\n" if results else lines


def markdown(rows: Rows) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def read_results(suite: str) -> Figures:
    path = RESULTS / f"{suite}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def provenance(results: Figures) -> str:
    """Return a note with each case's commit and date. The largest group is not spelled out."""
    groups: dict[str, list[str]] = {}
    for name, case in results.items():
        groups.setdefault("`{commit}` on {date}".format_map(case["code"]), []).append(name)
    usual, *others = sorted(groups, key=lambda code: -len(groups[code]))
    exceptions = ", ".join(f"{code} ({'; '.join(groups[code])})" for code in others)
    note = f" Some cases are from other commits: {exceptions}." if others else ""
    return f"*Recorded at commit {usual}.{note}*"


def worst_speed(inputs: dict[str, dict[str, float]]) -> float:
    """Return an operation's lowest speed over its inputs, or infinity if it has no peer."""
    return min(fastest_peer(times)[1] for times in inputs.values())


def fastest_peer(times: dict[str, float]) -> tuple[str, float]:
    """Return its name, and its time divided by fastvec's."""
    speeds = {name: time / times["fastvec"] for name, time in times.items() if name != "fastvec"}
    return min(speeds.items(), key=lambda item: item[1], default=("", math.inf))


def _ranking(results: Figures) -> Rows:
    """A row for each operation, worst first."""
    operations = [item for case in results.values() for item in case["contenders"].items()]
    rows = [["operation", "fastest peer", "small", "speed", "larger", "speed"]]
    rows.append(["---"] * 2 + ["---:"] * 4)
    for name, inputs in sorted(operations, key=lambda item: worst_speed(item[1])):
        peers, cells = [], []
        for times in inputs.values():
            peer, speed = fastest_peer(times)
            peers.append(peer)
            cells += [_time({"seconds": times["fastvec"]}), format_speed(speed) if peer else ""]
        rows.append([name, ", ".join(dict.fromkeys(peers)), *[*cells, "", ""][:4]])
    return rows


def _growth(results: Figures) -> Rows:
    times = [
        "time",
        "at ten times",
        "growth",
        "growth of user time",
        "growth for each trained token",
    ]
    rows = [["case", *times, "megabytes", "at ten times", "growth"], ["---"] + ["---:"] * 8]
    for name, case in results.items():
        once, tenfold = both = case["contenders"].values()
        figures = "seconds", "user seconds", "megabytes"
        *slower, larger = [f"{tenfold[n] / once[n]:.1f}×" if n in once else "" for n in figures]
        sizes = [_cell("megabytes", run) for run in both]
        per_token = _growth_per_token(once, tenfold)
        rows.append([name, *map(_time, both), *slower, per_token, *sizes, larger])
    return rows


def _growth_per_token(once: Figures, tenfold: Figures) -> str:
    if "trained tokens" not in once:
        return ""
    before, after = (run["seconds"] / run["trained tokens"] for run in (once, tenfold))
    return f"{after / before:.2f}×"


def _shares(results: Figures) -> Rows:
    rows = [["kernel", "time", "limit", "counted, 10⁹", "limit, 10⁹ a second", "share"]]
    rows.append(["---", "---:", "---"] + ["---:"] * 3)
    for name, case in results.items():
        for limit, figures in case["contenders"].items():
            work, rate = figures["work"] / 1e9, figures["rate"] / 1e9
            share = work / figures["seconds"] / rate
            rows.append([name, _time(figures), limit, f"{work:.3g}", f"{rate:.0f}", f"{share:.0%}"])
    return rows


def _serial_shares(results: Figures) -> Rows:
    shares = ["serial share", "outside", "GIL", "start-up", "imbalance"]
    ratios = ["growth of work", "projected speed"]
    rows = [["case", "one thread", *shares, *ratios], ["---"] + ["---:"] * 8]
    for name, case in results.items():
        figures = case["contenders"]["fastvec"]
        cells = [f"{figures[column]:.1%}" for column in shares]
        cells += [f"{figures['growth of work']:.2f}×", format_speed(figures["projected speed"])]
        rows.append([name, _time(figures), *cells])
    return rows


def _sizes(results: Figures) -> Rows:
    """A comparison without speeds, since its rows do different work."""
    return [row[:3] + row[4:] for row in _comparison(results)]


def _comparison(results: Figures) -> Rows:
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
            speed = "" if figures is peer else format_speed(peer["seconds"] / figures["seconds"])
            cells = [_cell(column, figures) for column in columns]
            rows.append([name * (figures is peer), program, _time(figures), speed, *cells])
    return rows


def format_speed(ratio: float) -> str:
    return f"{ratio:{'.1f' if ratio >= 1 else '.2g'}}×"


def _time(figures: Figures) -> str:
    seconds, runs = figures["seconds"], figures.get("runs", [])
    text = f"{seconds:.4g} s" if seconds >= 100 else f"{seconds:.3g} s"
    text = text if seconds >= 1 else f"{1000 * seconds:.3g} ms"
    text = text if seconds >= 1e-4 else f"{1e6 * seconds:.3g} µs"
    return f"{text} ±{(max(runs) - min(runs)) / 2 / seconds:.0%}" if len(runs) > 1 else text


def _cell(column: str, figures: Figures) -> str:
    if column not in figures:
        return ""
    if column in COUNTS or figures[column] >= 100:
        return f"{figures[column]:,.0f}"
    if column in SHARES:
        return f"{figures[column]:.1%}"
    return f"{figures[column]:.3f}" if figures[column] >= 1e-3 else f"{figures[column]:.1g}"
