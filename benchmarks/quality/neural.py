"""The autoencoders and the window model beside their PyTorch twins.

Both sides start from the same weights, and have the same layers, batches, rates and epochs, with
nothing held out. Errors on new samples are scored by minus their logarithm.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.matrices import DISTORTIONS, duplicate_rows, low_rank, topic_counts
from benchmarks.quality.setup import Setup

RESOLUTION = 0.05  # the order of the batches alone moves an error by a few per cent
N_TEST = 200
# Errors below this share of the variance are left by the last steps of Adam, and are not compared.
LEAST_ERROR = 1e-3
TWINS = {"Autoencoder": "Dense", "ConvAutoencoder": "Convolutional"}

Source = Callable[[], Any]
Lines = list[list[str]]


def new_model(kind: str, seed: int, n_jobs: int, options: dict[str, Any]) -> Any:
    shared = {"validation_fraction": 0, "progress": False}
    return getattr(fv, kind)(random_state=seed, n_jobs=n_jobs, **shared | options)


def untrained(kind: str, seed: int, options: dict[str, Any], data: Any) -> Any:
    """A fit that cannot move leaves the weights that fastvec starts from."""
    return new_model(kind, seed, 1, options | {"epochs": 1, "learning_rate": 1e-30}).fit(data)


def seeded_torch(seed: int) -> Any:
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    return torch


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else X


def error_scores(errors: np.ndarray, test: Any) -> Scores:
    """The median shows what became of ordinary samples, where outliers fill the mean."""
    floor = LEAST_ERROR * np.median((dense(test) - np.median(dense(test), axis=0)) ** 2, axis=0)
    return {
        "median error": -np.log(np.median(errors) + floor.mean()),
        "mean error": -np.log(np.mean(errors) + floor.mean()),
    }


def autoencoder_case(source: Source, kind: str = "Autoencoder", **options: Any) -> Case:
    source = cache(source)
    options = {"learning_rate": 0.004} | options

    def run(seed: int, n_jobs: int) -> Scores:
        model = new_model(kind, seed, n_jobs, options).fit(source()[:-N_TEST])
        return error_scores(-model.score_samples(source()[-N_TEST:]), source()[-N_TEST:])

    def peer(seed: int) -> Scores:
        from benchmarks import torch_models

        torch, X = seeded_torch(seed), dense(source())
        start = untrained(kind, seed, options, X[:-N_TEST])
        # The twin sees the data as it is, scaled by its plain mean and deviation.
        mean = X[:-N_TEST].mean(axis=(0, 1) if kind == "RecurrentAutoencoder" else 0)
        mean *= not sp.issparse(source())
        scale = np.sqrt(np.mean((X[:-N_TEST] - mean) ** 2))
        scaled = torch.tensor((X - mean) / scale).float()
        twin = getattr(torch_models, TWINS.get(kind, "Recurrent"))(start.weights_)
        schedule = options["epochs"], start.batch_size_, options["learning_rate"]
        torch_models.train(twin, scaled[:-N_TEST], *schedule)
        losses = [torch_models.mean_loss(twin, sample[None]) for sample in scaled[-N_TEST:]]
        return error_scores(np.array(losses) * scale**2 / mean.size, source()[-N_TEST:])

    return Case(run, peer, RESOLUTION)


def pca_case(source: Source, k: int, **options: Any) -> Case:
    """On a curved sheet, an autoencoder must do at least as well as the best plane."""
    source = cache(source)

    def run(seed: int, n_jobs: int) -> Scores:
        model = fv.Autoencoder(k, random_state=seed, n_jobs=n_jobs, progress=False, **options)
        errors = -model.fit(source()[:-N_TEST]).score_samples(source()[-N_TEST:])
        return error_scores(errors, source()[-N_TEST:])

    def peer(seed: int) -> Scores:
        from sklearn.decomposition import PCA

        model, test = PCA(k, random_state=seed).fit(source()[:-N_TEST]), source()[-N_TEST:]
        errors = np.mean((model.inverse_transform(model.transform(test)) - test) ** 2, axis=1)
        return error_scores(errors, test)

    return Case(run, peer, RESOLUTION, in_ci=True)


def language_case(source: Callable[[], Lines], **options: Any) -> Case:
    source = cache(source)
    options = {"dim": 16, "hidden": 32, "left": 2, "min_count": 1, "epochs": 4} | options
    options |= {"weight_decay": 0, "batch_size": 256}

    def run(seed: int, n_jobs: int) -> Scores:
        model = new_model("WindowLM", seed, n_jobs, options).fit(source()[N_TEST:])
        return {"log P": -np.log(model.perplexity(source()[:N_TEST]))}

    def peer(seed: int) -> Scores:
        from benchmarks import torch_models

        seeded_torch(seed)
        start = untrained("WindowLM", seed, options, source()[N_TEST:])
        n_draws = start.negatives if len(start.vectors_) > 2 * start.negatives else 0
        counts = np.maximum(start.vectors_.counts, 0.5)
        twin = torch_models.Window(start._weights.arrays(), counts, n_draws, start.dropout)
        schedule = options["epochs"], start.batch_size, fv.WindowLM().learning_rate
        torch_models.train(twin, torch_models.windows(start, source()[N_TEST:]), *schedule)
        return {
            "log P": -torch_models.mean_loss(twin, torch_models.windows(start, source()[:N_TEST]))
        }

    return Case(run, peer, resolution=0.02)


def table(distortion: str = "plain", n_rows: int = 1200, n_columns: int = 20) -> np.ndarray:
    return DISTORTIONS[distortion](low_rank(0, n_rows, n_columns), np.random.default_rng(1))


def sheet(distortion: str) -> np.ndarray:
    """Return 12 smooth functions of two hidden coordinates."""
    rng = np.random.default_rng(0)
    rows = np.sin(rng.uniform(-1, 1, (800, 2)) @ rng.normal(0, 2, (2, 12)) + rng.random(12))
    return DISTORTIONS[distortion](rows, rng)


def spots(distortion: str = "plain", side: int = 12, n_channels: int = 1) -> np.ndarray:
    """Return images of one blurred spot each."""
    rng = np.random.default_rng(0)
    places = np.indices((side, side)).transpose(1, 2, 0) / side
    squares = ((places - rng.random((700, 1, 1, 2))) ** 2).sum(axis=3, keepdims=True)
    images = np.exp(-20 * squares) * rng.uniform(0.5, 1, (700, 1, 1, n_channels))
    return DISTORTIONS[distortion](images.reshape(700, -1), rng).reshape(images.shape)


def waves(distortion: str = "plain", n_steps: int = 10) -> np.ndarray:
    """Return sequences of two features, each sequence with a phase of its own."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 7, (700, 1, 1)) + np.linspace([0, 0], [3, 5], n_steps)
    values = np.sin(angles) + 0.1 * rng.standard_normal(angles.shape)
    return DISTORTIONS[distortion](values.reshape(700, -1), rng).reshape(values.shape)


def chain(n_words: int, length: int = 10, repeats: int = 1, order: float = 0.8) -> Lines:
    """Return 20,000 tokens, of which the share `order` follow from the token before."""
    rng = np.random.default_rng(0)
    words = rng.integers(n_words, size=(20_000 // (length * repeats), length))
    successors = rng.permutation(n_words)
    for i in range(1, length):
        follows = rng.random(len(words)) < order
        words[follows, i] = successors[words[follows, i - 1]]
    return words.repeat(repeats, axis=1).astype(str).tolist()


def treebank(setup: Setup, letters: bool) -> Lines:
    assert setup.data is not None
    lines = [line.split() for line in (setup.data / "ptb/valid.txt").read_text().splitlines()]
    return [list("_".join(line)) for line in lines[:500]] if letters else lines[:2000]


def cases(setup: Setup) -> dict[str, Case]:
    found: dict[str, Case] = {}
    rows = partial(autoencoder_case, n_components=4, hidden=(64, 32), epochs=40)
    for name in DISTORTIONS:
        found[f"dense, {name}"] = rows(partial(table, name))
    found["dense, float32"] = rows(lambda: table().astype(np.float32))
    found["dense, duplicate rows"] = rows(
        lambda: table()[duplicate_rows(1200, np.random.default_rng(0))]
    )
    found["dense, wide"] = rows(partial(table, n_rows=400, n_columns=600))
    found["dense, sparse counts"] = rows(lambda: topic_counts(0, 1200, 200)[0])
    found["dense, enough work for threads"] = rows(partial(table, n_columns=300), hidden=256)
    for name in "plain", "a sentinel":
        found[f"dense, beside PCA, {name}"] = pca_case(
            partial(sheet, name), 2, hidden=32, epochs=99
        )

    images = partial(
        autoencoder_case, kind="ConvAutoencoder", n_components=4, filters=8, hidden=32, epochs=12
    )
    sequences = partial(
        autoencoder_case, kind="RecurrentAutoencoder", n_components=2, hidden=24, epochs=20
    )
    for name in "plain", "mixed scales", "outliers", "a sentinel":
        found[f"convolutional, {name}"] = images(partial(spots, name))
        found[f"GRU, {name}"] = sequences(partial(waves, name))
    found["convolutional, large means"] = images(lambda: spots() + 1e4)
    found["GRU, large means"] = sequences(lambda: waves() + np.array([1e4, 2e4]))
    found["convolutional, odd sides and colour"] = images(partial(spots, side=11, n_channels=3))
    found["tanh cell"] = sequences(waves, cell="tanh", learning_rate=0.002)
    for n_steps in 128, 140:  # a batch of more than 8,192 steps is split
        found[f"GRU, {n_steps} steps"] = sequences(
            partial(waves, n_steps=n_steps), epochs=6, learning_rate=0.02
        )

    # With the two marks, a vocabulary of over 1,024 gets the sampled softmax.
    for n_words in 2, 10, 1022, 1023, 5000:
        found[f"window, {n_words:,} words"] = language_case(partial(chain, n_words))
    found["window, repeated tokens"] = language_case(partial(chain, 50, 5, repeats=5))
    found["window, two-token lines"] = language_case(partial(chain, 50, 2))
    found["window, repeated lines"] = language_case(lambda: chain(50)[:20] * 100)
    found["window, nothing to learn"] = language_case(partial(chain, 50, order=0))
    found["window, both sides"] = language_case(partial(chain, 50), right=2)
    found["window, words of the Treebank"] = language_case(partial(treebank, setup, False))
    found["window, letters of the Treebank"] = language_case(partial(treebank, setup, True))
    return found
