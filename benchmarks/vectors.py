"""Loading, saving, searching and evaluating vectors, beside gensim and faiss."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time, timed

N_ROWS, N_BATCH, N_SINGLE = 400_000, 2000, 300


def news(setup: Setup, suffix: str) -> Path:
    return _saved(setup, f"news{suffix}", lambda: fv.load(setup.data / "news-vectors.bin"))


def large(setup: Setup, suffix: str) -> Path:
    """Trained vectors for every word of wiki.txt, then jittered copies up to 400,000 rows."""

    def train() -> fv.Vectors:
        words = (
            fv.Word2Vec(architecture="skipgram", min_count=1, progress=False)
            .fit(setup.data / "wiki.txt")
            .vectors_
        )
        rng = np.random.default_rng(0)
        copies = words.matrix[rng.integers(len(words), size=N_ROWS - len(words))]
        copies += 0.3 * copies.std(axis=1, keepdims=True) * rng.standard_normal(copies.shape)
        return words.extend([f"extra{i}" for i in range(len(copies))], copies)

    return _saved(setup, f"large{suffix}", lambda: fv.load(_saved(setup, "large.fv", train)))


def _saved(setup: Setup, name: str, make: Callable[[], fv.Vectors]) -> Path:
    if not (setup.scratch / name).exists():
        make().save(setup.scratch / name)
    return setup.scratch / name


def load_gensim(path: Path) -> Any:
    from gensim.models import KeyedVectors

    return KeyedVectors.load_word2vec_format(str(path), binary=path.suffix == ".bin")


LOADERS = {"gensim": load_gensim, "fastvec": fv.load}
IMPORTS = (
    "fastvec.vectors.exchange.files",
    "gensim.models",
    "fastvec.vectors.exchange.readers",
    "fastvec.evaluate",
)


def time_load(program: str, path: Path) -> Figures:
    with timed(*IMPORTS) as figures:
        LOADERS[program](path)
    return figures


def time_save(program: str, path: Path) -> Figures:
    vectors, copy = LOADERS[program](path), path.with_name("copy.txt")
    with timed(*IMPORTS) as figures:
        (vectors.save if program == "fastvec" else vectors.save_word2vec_format)(str(copy))
    copy.unlink()
    return figures


def time_query(program: str, path: Path) -> Figures:
    vectors, reference = LOADERS[program](path), fv.load(path)
    keys = reference.keys().at(np.random.default_rng(0).integers(len(reference), size=N_SINGLE))
    vectors.most_similar(keys[0])  # both prepare something on the first call
    waiting, answers = iter(keys), []
    figures = median_time(lambda: answers.append(vectors.most_similar(next(waiting))), N_SINGLE)
    rows = np.array([reference.keys().rows([key for key, _ in found]) for found in answers])
    return figures | {"agreement": _agreement(reference, reference.keys().rows(keys), rows, 1)}


def time_batch(program: str, path: Path, threads: int) -> Figures:
    vectors = fv.load(path).normalize()
    asked = np.random.default_rng(0).integers(len(vectors), size=N_BATCH)
    queries = vectors.matrix[asked]
    if program == "fastvec":
        vectors.search(queries[:1])
        with timed() as figures:
            rows = vectors.search(queries, 10, metric="dot", n_jobs=threads).rows
    else:
        import faiss

        faiss.omp_set_num_threads(threads)
        index = faiss.IndexFlatIP(vectors.dim)
        index.add(vectors.matrix)
        index.search(queries[:1], 10)
        with timed() as figures:
            rows = index.search(queries, 10)[1]
    return figures | {"agreement": _agreement(vectors, asked[:N_SINGLE], rows[:N_SINGLE], 0)}


def _agreement(vectors: fv.Vectors, asked: np.ndarray, rows: np.ndarray, n_skipped: int) -> float:
    """Return the share of answers that score as a float64 ranking's do, up to float32 rounding."""
    units = vectors.normalize().matrix.astype(np.float64)
    same = []
    for scores, found in zip(units[asked] @ units.T, rows, strict=True):
        best = np.sort(np.partition(scores, -20)[-20:])[::-1][n_skipped:][: len(found)]
        same.append(np.abs(scores[found] - best) < 1e-6)
    return float(np.mean(same))


def time_evaluation(program: str, path: Path, data: Path) -> Figures:
    vectors, questions = LOADERS[program](path), str(data / "eval/questions-words.txt")
    with timed(*IMPORTS) as figures:
        if program == "fastvec":
            accuracy = fv.evaluate.analogies(vectors, questions).accuracy
        else:
            accuracy = vectors.evaluate_word_analogies(questions)[0]
    return figures | {"analogies": accuracy}


def compare(setup: Setup, source: Any, function: Any, suffix: str = ".bin") -> dict[str, Figures]:
    extra = {time_batch: [setup.threads], time_evaluation: [setup.data]}.get(function, [])
    peer = "faiss `IndexFlatIP`" if function is time_batch else "gensim"
    run = partial(measure, function)
    path = source(setup, suffix)
    return {
        peer: run(peer, path, *extra),
        "fastvec": run("fastvec", path, *extra, repeats=setup.repeats + 1),
    }


def start_up(setup: Setup, source: Any) -> dict[str, Figures]:
    opening = f"import fastvec; fastvec.load({str(source(setup, '.fv'))!r})['city']"
    return {
        name: median_time(partial(subprocess.run, [sys.executable, "-c", code], check=True), 21)
        for name, code in {"`import numpy`": "import numpy", "fastvec": opening}.items()
    }


CASES: dict[str, Case] = {
    f"{task}, {size}": partial(case, source=source)
    for task, case in {
        "load text": partial(compare, function=time_load, suffix=".txt"),
        "save text": partial(compare, function=time_save),
        "load binary": partial(compare, function=time_load),
        "one `most_similar`": partial(compare, function=time_query),
        "2,000 queries": partial(compare, function=time_batch),
        "analogy evaluation": partial(compare, function=time_evaluation),
        "new process opens `.fv`": start_up,
    }.items()
    for size, source in {"400,000 × 100": large, "26,423 × 300": news}.items()
}
