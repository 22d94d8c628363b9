"""Run fastvec beside its peers, write benchmarks/results/*.json, and update the docs' tables."""

import argparse
import fnmatch
import importlib
import os
import tempfile
from pathlib import Path

from benchmarks import overview
from benchmarks.harness import Setup, record
from benchmarks.tables import table, update_docs

SUITES = [
    "word2vec",
    "subwords",
    "updates",
    "classifier",
    "doc2vec",
    "phrases",
    "vectors",
    "index",
    "index_recall",
    "index_changes",
    "compression",
    "compressed_search",
    "gensim_files",
    "vector_tables",
    "static_models",
    "classifier_serving",
    "counting",
    "trainers",
    "frontier",
    "cluster",
    "rounds",
    "changes",
    "vectorizers",
    "reducers",
    "nmf",
    "kmeans",
    "reduce_command",
    "tsne",
    "umap",
    "maps",
    "neural",
    "operations",
    "programs",
    "kernels",
    "scale",
    "threads",
    "serial_share",
]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder that docs/benchmarks/index.md describes"
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'word2vec/CBOW*'")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2, help="of all but the peers' long runs")
    parser.add_argument("--glove", type=Path, help="the folder of Stanford GloVe's four programs")
    parser.add_argument("--word2vec", type=Path, help="the folder of the word2vec C tool")
    parser.add_argument("--pword2vec", type=Path, help="Intel's pWord2Vec program")
    args = parser.parse_args()
    patterns = [name if "/" in name else f"{name}/*" for name in args.patterns]
    with tempfile.TemporaryDirectory() as scratch:
        peers = (path and path.resolve() for path in (args.glove, args.word2vec, args.pword2vec))
        setup = Setup(args.data, Path(scratch), args.threads, args.repeats, *peers)
        for suite in SUITES:
            if not any(fnmatch.fnmatch(suite, p.partition("/")[0]) for p in patterns):
                continue
            if suite in ("counting", "frontier") and not args.glove:
                print(f"{suite}: skipped without --glove")
                continue
            if suite == "programs" and not (args.word2vec and args.pword2vec):
                print("programs: skipped without --word2vec and --pword2vec")
                continue
            if suite == "threads" and args.threads <= 2:
                print("threads: skipped without --threads above 2")
                continue
            if suite == "rounds" and os.geteuid():
                print("rounds: skipped without root, which network namespaces need")
                continue
            module = importlib.import_module(f"benchmarks.{suite}")
            cases = module.CASES
            for name, case in cases.items():
                if any(fnmatch.fnmatch(f"{suite}/{name}", pattern) for pattern in patterns):
                    figures = case(setup)
                    print(f"{suite}/{name}: {figures}", flush=True)
                    record(suite, name, list(cases), figures, args.threads)
            print(table(suite))
            if suite == "frontier":
                module.draw()
            update_docs([suite])
            if suite in overview.SUBJECTS:
                overview.update()


if __name__ == "__main__":
    main()
