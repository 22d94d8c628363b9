"""Print each case in which fastvec is worse than its peer. No output means that there is none."""

import argparse
import dataclasses
import fnmatch
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.quality.comparison import THREADS, Scores, judge
from benchmarks.quality.setup import FAMILIES, Setup


def cached(peer: Callable[[int], Scores], folder: Path, name: str) -> Callable[[int], Scores]:
    """Keep a peer's scores in files, because its runs take most of the suite's time."""

    def scores(seed: int) -> Scores:
        path = folder / f"{name}, seed {seed}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(peer(seed), default=float))
        return json.loads(path.read_text())

    return scores


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder that docs/benchmarks/index.md describes"
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'word2vec/*baskets*'")
    parser.add_argument("--glove", type=Path, help="the folder of Stanford GloVe's four programs")
    parser.add_argument("--threads", type=int, nargs="+", default=THREADS)
    parser.add_argument("--seed", type=int, default=0, help="the first of the seeds")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' scores")
    parser.add_argument("--verbose", action="store_true", help="write all scores to stderr")
    args = parser.parse_intermixed_args()
    setup = Setup(args.data, args.glove)
    patterns = [name if "/" in name else f"{name}/*" for name in args.patterns]
    n_shortfalls = n_cases = 0
    for family in FAMILIES:
        if not any(fnmatch.fnmatch(family, pattern.partition("/")[0]) for pattern in patterns):
            continue
        for title, case in importlib.import_module(f"{__package__}.{family}").cases(setup).items():
            name = f"{family}/{title}"
            if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                continue
            if args.cache:
                case = dataclasses.replace(case, peer=cached(case.peer, args.cache, name))
            start = time.perf_counter()
            comparisons, shortfalls = judge(case, args.threads, args.seed)
            if args.verbose:
                heading = f"{name} ({time.perf_counter() - start:.1f} s)"
                print(heading, *comparisons, sep="\n    ", file=sys.stderr)
            for shortfall in shortfalls:
                print(f"{name}: {shortfall}", flush=True)
            n_shortfalls += len(shortfalls)
            n_cases += 1
    if not n_cases:
        parser.error(f"no case matches {' or '.join(patterns)}")
    return 1 if n_shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
