"""GloVe and its counting, beside Stanford's programs. `--glove` names their folder."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Scorer, Setup, measure, quality, timed
from fastvec.embed.glove.defaults import CLASSIC

RECORD = np.dtype([("word", "<i4"), ("context", "<i4"), ("count", "<f8")])


def run(setup: Setup, command: str, source: Path | None = None, target: str = "log") -> None:
    program, *flags = command.split()
    with ExitStack() as stack:
        subprocess.run(
            [setup.glove.resolve() / program, "-verbose", "0", *flags],
            stdin=stack.enter_context(source.open("rb")) if source else None,
            stdout=stack.enter_context((setup.scratch / target).open("wb")),
            stderr=subprocess.DEVNULL,
            cwd=setup.scratch,
            check=True,
        )


def count_vocabulary(setup: Setup) -> None:
    run(setup, "vocab_count -min-count 5", setup.data / "wiki.txt", "vocab.txt")


def count_pairs(setup: Setup) -> None:
    run(
        setup, "cooccur -vocab-file vocab.txt -window-size 10", setup.data / "wiki.txt", "pairs.bin"
    )


def train_stanford(setup: Setup, score: Scorer = quality) -> Figures:
    with timed(children=True) as figures:
        count_vocabulary(setup)
        count_pairs(setup)
        run(setup, "shuffle", setup.scratch / "pairs.bin", "shuffled.bin")
        run(
            setup,
            "glove -input-file shuffled.bin -vocab-file vocab.txt -save-file vectors "
            f"-vector-size 100 -iter 15 -threads {setup.threads}",
        )
    return figures | score(fv.load(setup.scratch / "vectors.txt"), setup.data)


def train_fastvec(setup: Setup) -> Figures:
    with timed("fastvec.embed.glove.glove") as figures:
        model = fv.GloVe(**CLASSIC, n_jobs=setup.threads, progress=False)
        model.fit(setup.data / "wiki.txt")
        model.vectors_.save(setup.scratch / "ours.txt")  # as Stanford's last program does
    return figures | quality(model.vectors_, setup.data)


def count_stanford(setup: Setup) -> Figures:
    count_vocabulary(setup)
    with timed(children=True) as figures:
        count_pairs(setup)
    return figures


def count_fastvec(setup: Setup, max_memory: str) -> Figures:
    from scipy.sparse import csr_array

    options = {"max_memory": max_memory, "n_jobs": setup.threads, "progress": False}
    with timed("fastvec.embed.cooccurrence.cooccurrence") as figures:
        matrix, keys = fv.cooccurrence(setup.data / "wiki.txt", **options)
    lines = (setup.scratch / "vocab.txt").read_text().splitlines()
    rows = keys.rows([line.split()[0] for line in lines]).astype(np.int32)
    records = np.fromfile(setup.scratch / "pairs.bin", RECORD)
    theirs = csr_array(
        (records["count"], (rows[records["word"] - 1], rows[records["context"] - 1]))
    )
    if not np.array_equal(theirs.indices, matrix.indices):
        raise ValueError("the two programs counted different pairs")
    return figures | {"relative error": float(np.abs(matrix.data / theirs.data - 1).max())}


def training(setup: Setup) -> dict[str, Figures]:
    ours = measure(train_fastvec, setup, repeats=setup.repeats)
    return {"Stanford's four programs": measure(train_stanford, setup), "fastvec": ours}


def counting(setup: Setup) -> dict[str, Figures]:
    return {
        "Stanford `cooccur`": measure(count_stanford, setup),
        "fastvec": measure(count_fastvec, setup, "1GB", repeats=setup.repeats),
        "fastvec, 300 MB budget": measure(count_fastvec, setup, "300MB"),
    }


CASES: dict[str, Case] = {"GloVe": training, "counting": counting}
