"""What vectors lose when `compress` makes their file smaller."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, median_time
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import subwords_of
from fastvec.vectors.subwords.subwords import Subwords

N_UNSEEN = 5000


def news(setup: Setup) -> fv.Vectors:
    return fv.load(setup.data / "news-vectors.bin")


def subword_model(setup: Setup) -> fv.Vectors:
    model = fv.Word2Vec(subwords=(3, 6), random_state=0, n_jobs=setup.threads, progress=False)
    return model.fit(setup.data / "wiki.txt").vectors_


def unseen_words(vectors: fv.Vectors, data: Path) -> list[str]:
    """Return evenly spaced words of the film reviews that have no stored vector."""
    corpus = fv.Corpus(data / "reviews.jsonl", field="text", tokenizer="words", lowercase=True)
    words = sorted(str(word) for word in corpus.keys - vectors.keys() if str(word).isalpha())
    words = [word for word in words if vectors[word].any()]
    return words[:: len(words) // N_UNSEEN]


def shrink(
    make: Callable[[Setup], fv.Vectors], divisors: list[int], setup: Setup
) -> dict[str, Figures]:
    """Compress to each storage, to parts of the file, and to the first such part of the floats."""
    vectors = make(setup)
    path = setup.scratch / "compressed.fv"
    questions = setup.data / "eval/questions-words.txt"
    n_questions = fv.evaluate.analogies(vectors, questions).known
    vectors.save(path)
    file_bytes = path.stat().st_size
    float_bytes = vectors.matrix.nbytes
    unseen = []
    if isinstance(ngrams := subwords_of(vectors), Subwords):
        float_bytes += 4 * len(ngrams.matrix) * vectors.dim
        unseen = unseen_words(vectors, setup.data)
    calls = {"float32": partial(vectors.astype, "float32")}
    calls |= {name: partial(vectors.compress, name) for name in ("float16", "int8", "int4", "pq")}
    sizes = {f"1/{divisor} of the file": file_bytes // divisor for divisor in divisors}
    sizes[f"1/{divisors[0]} of the floats"] = float_bytes // divisors[0]
    calls |= {name: partial(vectors.compress, max_bytes=size) for name, size in sizes.items()}

    def score(call: Callable[[], fv.Vectors]) -> Figures:
        small = call()
        small.save(path)
        figures = median_time(call, 1) | {"file, MB": path.stat().st_size / 1e6, "keys": len(small)}
        # A question whose words were dropped counts as wrong.
        figures["analogies"] = fv.evaluate.analogies(small, questions).correct / n_questions
        if unseen:
            products = l2_normalize(small[unseen]) * l2_normalize(vectors[unseen])
            figures["unseen words"] = float(np.mean(products.sum(axis=1)))
        return figures

    return {name: score(call) for name, call in calls.items()}


CASES: dict[str, Case] = {
    "news": partial(shrink, news, [8, 16]),
    "subwords": partial(shrink, subword_model, [20, 40]),
}
