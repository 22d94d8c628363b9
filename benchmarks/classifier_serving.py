"""Prediction and compression beside fastText, on models that fastText trained."""

import io
import random
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.classifier import write_shuffled
from benchmarks.harness import Case, Figures, Setup, in_new_process, measure, timed
from benchmarks.quality.labelled import Labelled, public_set

LID = "lid.176.ftz"
SINGLE_TEXTS = 20_000
TRAINING = {
    "reviews": {"wordNgrams": 2, "lr": 0.5},
    "banking": {"wordNgrams": 2, "epoch": 25, "lr": 1.0, "bucket": 200_000},
    "languages": {"dim": 16, "minn": 2, "maxn": 4, "epoch": 10, "lr": 1.0},
}


def on_one_line(setup: Setup, name: str) -> Labelled:
    """Return a labelled set without line feeds, which fastText refuses inside a text."""
    found = public_set(setup.data, name)
    texts, test_texts = (
        [text.replace("\n", " ") for text in part] for part in (found.texts, found.test_texts)
    )
    return found._replace(texts=texts, test_texts=test_texts)


def train(setup: Setup, name: str, path: Path) -> None:
    import fasttext

    write_shuffled(on_one_line(setup, name), source := path.with_suffix(".txt"))
    options = TRAINING[name] | {"thread": setup.threads, "verbose": 0}
    fasttext.train_supervised(str(source), **options).save_model(str(path))


@cache
def model_path(setup: Setup, name: str) -> Path:
    if name == LID:
        return setup.data / LID
    in_new_process(train, setup, name, path := setup.scratch / f"{name}.bin")
    return path


def load(path: Path, n_jobs: int | None = -1) -> fv.TextClassifier:
    """Open a model, and build all that its first prediction does."""
    model = fv.TextClassifier.load(path).set_params(n_jobs=n_jobs)
    model.predict("")
    return model


def load_peer(path: Path) -> Any:
    import fasttext

    return fasttext.load_model(str(path))


def time_loading(is_peer: bool, path: Path) -> Figures:
    with timed("fasttext", "fastvec.embed.classifier.classifier") as figures:
        (load_peer if is_peer else load)(path)
    return {"seconds": figures["seconds"]}


def time_prediction(is_peer: bool, path: Path, texts: list[str], threads: int | None) -> Figures:
    """Time one pass over texts that a new process has not seen, singly if `threads` is None."""
    model = load_peer(path) if is_peer else load(path, threads or -1)
    with timed() as figures:
        if threads is not None:
            model.predict(texts)
        elif is_peer:  # Under NumPy 2, fastText's `predict` fails for one string after this call.
            for text in texts:
                model.f.predict(text + "\n", 1, 0.0, "strict")
        else:
            for text in texts:
                model.predict(text)
    return {"seconds": figures["seconds"] / len(texts)}


def agreement(path: Path, texts: list[str]) -> Figures:
    labels, probabilities = load_peer(path).predict(texts)
    ours = load(path).top_k(texts)
    agrees = [[f"__label__{a}"] == b for (a,), b in zip(ours.labels, labels, strict=True)]
    difference = np.abs(ours.probabilities - np.minimum(probabilities, 1)).max()
    return {"agreement": np.mean(agrees), "largest difference": float(difference)}


def prediction(setup: Setup, model: str, texts_of: str, singly: bool = False) -> dict[str, Figures]:
    path = model_path(setup, model)
    found = on_one_line(setup, texts_of)
    texts = found.texts + found.test_texts
    random.Random(0).shuffle(texts)
    run = partial(measure, time_prediction, repeats=setup.repeats)
    if singly:
        arguments = path, texts[:SINGLE_TEXTS], None
        return {"fastText": run(True, *arguments), "fastvec": run(False, *arguments)}
    return {
        "fastText": measure(time_prediction, True, path, texts, 1),
        "fastvec, 1 thread": run(False, path, texts, 1),
        "fastvec": run(False, path, texts, setup.threads) | in_new_process(agreement, path, texts),
    }


def loading(setup: Setup, model: str) -> dict[str, Figures]:
    run = partial(measure, time_loading, repeats=setup.repeats)
    path = model_path(setup, model)
    return {"fastText": run(True, path), "fastvec": run(False, path)}


def compression(setup: Setup, name: str, cutoff: int) -> dict[str, Figures]:
    """Quantise with fastText, and then compress the same model to the size that gave."""
    path = model_path(setup, name)
    found = on_one_line(setup, name)

    def scored(figures: Figures, data: bytes) -> Figures:
        accuracy = found.score(fv.TextClassifier.load(io.BytesIO(data)).predict(found.test_texts))
        return {"seconds": figures["seconds"], "kB": len(data) / 1e3, "accuracy": accuracy}

    peer = load_peer(path)
    with timed() as figures:
        peer.quantize(cutoff=cutoff, qnorm=True)
    peer.save_model(str(quantized := path.with_suffix(".ftz")))
    results = {"fastText": scored(figures, quantized.read_bytes())}
    model = load(path, setup.threads)
    with timed() as figures:
        compressed = model.compress(quantized.stat().st_size)
    compressed.save(file := io.BytesIO(), "fasttext")
    return results | {"fastvec": scored(figures, file.getvalue())}


CASES: dict[str, Case] = {
    "language, in a batch": partial(prediction, model=LID, texts_of="languages"),
    "language, singly": partial(prediction, model=LID, texts_of="languages", singly=True),
    "filter, in a batch": partial(prediction, model="reviews", texts_of="reviews"),
    "loading the language model": partial(loading, model=LID),
    "loading the filter": partial(loading, model="reviews"),
    "compressing the filter": partial(compression, name="reviews", cutoff=5_000),
    "compressing banking": partial(compression, name="banking", cutoff=5_000),
    "compressing languages": partial(compression, name="languages", cutoff=50_000),
}
