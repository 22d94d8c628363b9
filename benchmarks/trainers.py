"""fastvec's trainers beside each other, at their defaults, on English and Chinese."""

from functools import partial
from pathlib import Path
from typing import Any

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, every_score, measure, quality, timed
from benchmarks.word2vec import reviews, wiki

TRAINERS: dict[str, tuple[str, dict[str, Any]]] = {
    "Word2Vec": ("Word2Vec", {}),
    "with subwords": ("Word2Vec", {"subwords": (3, 6)}),
    "skip-gram": ("Word2Vec", {"architecture": "skipgram"}),
    "CBOW": ("Word2Vec", {"architecture": "cbow"}),
    "GloVe": ("GloVe", {}),
    "PPMI": ("PPMI", {}),
    "eigenwords": ("Eigenwords", {}),
    "eigenwords, one-step": ("Eigenwords", {"method": "one-step"}),
}


def tenth(setup: Setup) -> Path:
    path = setup.scratch / "tenth.txt"
    path.write_text("".join(wiki(setup).read_text().splitlines(keepends=True)[::10]))
    return path


def chinese(setup: Setup) -> Path:
    return setup.data / "zh/segmented.txt"


def train(name: str, path: Path, setup: Setup, language: str, **given: Any) -> Figures:
    kind, options = TRAINERS[name]
    model = getattr(fv, kind)(n_jobs=setup.threads, progress=False, **options | given)
    with timed() as figures:
        model.fit(path)
    score = every_score if language == "en" else partial(quality, language=language)
    return figures | score(model.vectors_, setup.data)


def compare(setup: Setup, text: Any, language: str = "en") -> dict[str, Figures]:
    path = text(setup)
    return {name: measure(train, name, path, setup, language) for name in TRAINERS}


CASES: dict[str, Case] = {
    "Wikipedia": partial(compare, text=wiki),
    "a tenth of it": partial(compare, text=tenth),
    "reviews": partial(compare, text=reviews),
    "Chinese news": partial(compare, text=chinese, language="zh"),
}
