"""Prediction and compression beside fastText, on models that fastText trained."""

import io
import json
import random
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Case, Figures, Setup, in_new_process, measure, timed
from fastvec.embed.classifier.fasttext_files import read_fasttext, write_fasttext
from fastvec.embed.classifier.model import ClassifierModel

LID = "lid.176.ftz"
SINGLE_TEXTS = 20_000
TRAINING = {
    "reviews": {"wordNgrams": 2, "lr": 0.5},
    "banking": {"wordNgrams": 2, "epoch": 25, "lr": 1.0, "bucket": 200_000},
    "languages": {"dim": 16, "minn": 2, "maxn": 4, "epoch": 10, "lr": 1.0},
}


def records(data: Path, name: str) -> list[dict[str, Any]]:
    """Return a set's records in a fixed random order, each with its text on one line."""
    path = data / ("reviews.jsonl" if name == "reviews" else f"labelled/{name}.jsonl")
    found = [json.loads(line) for line in path.read_bytes().splitlines()]
    random.Random(0).shuffle(found)
    for number, record in enumerate(found):
        record["text"] = record["text"].replace("\n", " ")
        record.setdefault("split", "train" if number % 5 else "test")
    return found


def train(setup: Setup, name: str, path: Path) -> None:
    import fasttext

    lines = [
        f"__label__{record['label']} {record['text']}\n"
        for record in records(setup.data, name)
        if record["split"] == "train"
    ]
    (source := path.with_suffix(".txt")).write_text("".join(lines))
    options = TRAINING[name] | {"thread": setup.threads, "verbose": 0}
    fasttext.train_supervised(str(source), **options).save_model(str(path))


@cache
def model_path(setup: Setup, name: str) -> Path:
    if name == LID:
        return setup.data / LID
    in_new_process(train, setup, name, path := setup.scratch / f"{name}.bin")
    return path


def load(path: Path) -> ClassifierModel:
    """Open a model, and build all that its first prediction does."""
    model = read_fasttext(np.memmap(path, mode="r").view(np.ndarray))
    model.top_k([""])
    return model


def load_peer(path: Path) -> Any:
    import fasttext

    return fasttext.load_model(str(path))


def time_loading(is_peer: bool, path: Path) -> Figures:
    with timed("fasttext") as figures:
        (load_peer if is_peer else load)(path)
    return {"seconds": figures["seconds"]}


def time_prediction(is_peer: bool, path: Path, texts: list[str], threads: int | None) -> Figures:
    """Time one pass over texts that a new process has not seen, singly if `threads` is None."""
    model = (load_peer if is_peer else load)(path)
    with timed() as figures:
        if threads is not None:
            model.predict(texts) if is_peer else model.top_k(texts, n_threads=threads)
        elif is_peer:  # Under NumPy 2, fastText's `predict` fails for one string after this call.
            for text in texts:
                model.f.predict(text + "\n", 1, 0.0, "strict")
        else:
            for text in texts:
                model.top_k([text])
    return {"seconds": figures["seconds"] / len(texts)}


def agreement(path: Path, texts: list[str]) -> Figures:
    labels, probabilities = load_peer(path).predict(texts)
    model = load(path)
    rows, ours = model.top_k(texts)
    theirs = model.prefixed_labels().rows([label for (label,) in labels])
    difference = np.abs(ours - np.minimum(probabilities, 1)).max()
    return {"agreement": np.mean(rows[:, 0] == theirs), "largest difference": float(difference)}


def prediction(setup: Setup, model: str, texts_of: str, singly: bool = False) -> dict[str, Figures]:
    path = model_path(setup, model)
    texts = [record["text"] for record in records(setup.data, texts_of)]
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
    test = [record for record in records(setup.data, name) if record["split"] == "test"]

    def scored(figures: Figures, data: bytes) -> Figures:
        model = read_fasttext(np.frombuffer(data, np.uint8))
        rows = model.top_k([record["text"] for record in test])[0][:, 0]
        hits = [
            model.labels[i] == str(record["label"]) for i, record in zip(rows, test, strict=True)
        ]
        return {"seconds": figures["seconds"], "kB": len(data) / 1e3, "accuracy": np.mean(hits)}

    peer = load_peer(path)
    with timed() as figures:
        peer.quantize(cutoff=cutoff, qnorm=True)
    peer.save_model(str(quantized := path.with_suffix(".ftz")))
    results = {"fastText": scored(figures, quantized.read_bytes())}
    model = load(path)
    with timed() as figures:
        compressed = model.compress(quantized.stat().st_size, setup.threads)
    write_fasttext(compressed, file := io.BytesIO())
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
