"""The autoencoders and the window model: speed beside PyTorch, and quality beside PCA."""

import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from fastvec.core.threads import blas_threads

N_TRAIN = 60_000
NOISE = 0.3 * 255
PCA_SIZES = [16, 32, 48, 64, 96, 128, 192, 256]
MODULES = "fastvec.embed.window_lm", "fastvec.reduce.autoencoders.base"
SHAPES = {"Autoencoder": (784,), "ConvAutoencoder": (28, 28, 1), "RecurrentAutoencoder": (28, 28)}
TWINS = dict(zip(SHAPES, ["Dense", "Convolutional", "Recurrent"], strict=True))
# Otherwise glibc may hand PyTorch's tensors back to the system after each step, which is slow.
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
LARGE_MODEL = {"dim": 200, "hidden": 512, "dropout": 0.25, "epochs": 6}


def fashion(data: Path, kind: str = "Autoencoder") -> list[np.ndarray]:
    images = np.load(data / "fashion.npz")["x"].astype(np.float32).reshape(-1, *SHAPES[kind])
    return np.split(images, [N_TRAIN])


def new(kind: str, threads: int, options: dict[str, Any]) -> Any:
    return getattr(fv, kind)(n_jobs=threads, random_state=0, progress=False, **options)


def untrained(model: Any, data: Any) -> Any:
    """A fit that cannot move leaves the weights that fastvec starts from."""
    return type(model)(**model.get_params() | {"epochs": 1, "learning_rate": 1e-30}).fit(data)


def fit_images(data: Path, threads: int, kind: str, options: dict[str, Any]) -> Figures:
    (train, test), model = fashion(data, kind), new(kind, threads, options)
    with timed(*MODULES) as figures:
        model.fit(train)
    clean = test.copy()
    test += np.random.default_rng(0).normal(0, model.noise, test.shape)
    return figures | {"squared error": float(np.mean((model.reconstruct(test) - clean) ** 2))}


def torch_images(data: Path, threads: int, kind: str, options: dict[str, Any]) -> Figures:
    import torch

    from benchmarks import torch_models

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    train, test = fashion(data, kind)
    model = new(kind, threads, options)
    start, rate = untrained(model, train[:3000]), model.fit(train[:1]).learning_rate_
    mean = start.mean_.reshape(-1, *SHAPES[kind][1:])
    train, test = (torch.tensor((x - mean) / start.scale_).float() for x in (train, test))
    twin = getattr(torch_models, TWINS[kind])(start.weights_)
    with timed("torch._dynamo") as figures:  # which the first optimiser would import
        torch_models.train(twin, train, options["epochs"], start.batch_size_, rate)
    error = torch_models.mean_loss(twin, test) * start.scale_**2 / mean.size
    return figures | {"squared error": error}


def fit_text(data: Path, threads: int, options: dict[str, Any]) -> Figures:
    model = new("WindowLM", threads, options | {"min_count": 1})
    with timed(*MODULES) as figures:
        model.fit(data / "ptb/train.txt")
    return figures | {"perplexity": model.perplexity(data / "ptb/test.txt")}


def torch_text(data: Path, threads: int, options: dict[str, Any]) -> Figures:
    import torch

    from benchmarks import torch_models

    torch.set_num_threads(threads)
    torch.manual_seed(0)
    model = new("WindowLM", threads, options | {"min_count": 1})
    start = untrained(model, data / "ptb/train.txt")
    train, test = (
        torch_models.windows(start, map(str.split, (data / "ptb" / name).read_text().splitlines()))
        for name in ("train.txt", "test.txt")
    )
    sampling = start.vectors_.counts, start.negatives, start.dropout
    twin = torch_models.Window(start._weights.arrays(), *sampling)
    with timed("torch._dynamo") as figures:
        torch_models.train(twin, train, options["epochs"], model.batch_size, model.learning_rate)
    return figures | {"perplexity": float(np.exp(torch_models.mean_loss(twin, test)))}


def fit_pca(data: Path, threads: int, noise: float) -> Figures:
    """Against noise, PCA gets the size that does best on the test images."""
    from sklearn.decomposition import PCA

    train, test = fashion(data)
    noisy = test + np.random.default_rng(0).normal(0, noise, test.shape)
    sizes = PCA_SIZES if noise else [16]
    with blas_threads(threads), timed() as figures:
        pca = PCA(max(sizes), random_state=0).fit(train)
    codes = pca.transform(noisy)
    errors = [np.mean((codes[:, :k] @ pca.components_[:k] + pca.mean_ - test) ** 2) for k in sizes]
    return figures | {"squared error": float(min(errors))}


def blas_peak(threads: int) -> float:
    """Multiply-adds a second, in the fastest of some large float32 products."""
    square = np.ones((3000, 3000), np.float32)
    with blas_threads(threads):
        return len(square) ** 3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=20))


def race(setup: Setup, kind: str, products: float, **options: Any) -> dict[str, Figures]:
    """`products` are the multiply-adds of one epoch's matrix products, forward and back."""
    options["validation_fraction"] = 0
    if kind == "WindowLM":
        programs, arguments = (torch_text, fit_text), [options | {"weight_decay": 0}]
    else:
        programs, arguments = (torch_images, fit_images), [kind, options]
    peak, results = blas_peak(setup.threads), {}
    for name, program in zip(["PyTorch", "fastvec"], programs, strict=True):
        figures = measure(
            program,
            setup.data,
            setup.threads,
            *arguments,
            repeats=setup.repeats,
            environment=KEEP_MEMORY,
        )
        share = products * options["epochs"] / figures["seconds"] / peak
        results[name] = figures | {"share of peak": share}
    return results


def beside_pca(setup: Setup, kind: str, **options: Any) -> dict[str, Figures]:
    return {
        "scikit-learn PCA": measure(fit_pca, setup.data, setup.threads, options.get("noise", 0)),
        "fastvec": measure(fit_images, setup.data, setup.threads, kind, options),
    }


def language(setup: Setup, **options: Any) -> dict[str, Figures]:
    return {"fastvec": measure(fit_text, setup.data, setup.threads, options)}


def per_epoch(first: int, others: int, n: int = N_TRAIN) -> int:
    """Each layer has three products, but the first has no gradient for its input."""
    return n * (2 * first + 3 * others)


def recurrent(n_gates: int) -> int:
    steps = 28 * (2 * 128 * 128 * n_gates + 128 * 28)
    return per_epoch(28 * 28 * 128 * n_gates, steps + 128 * 16 * (1 + n_gates))


DENSE = per_epoch(784 * 256, 784 * 256 + 2 * (256 + 16) * 128)
CONVOLUTIONAL = per_epoch(784 * 9 * 16, 784 * 9 * 16 + 2 * (196 * 144 * 32 + (1568 + 16) * 128))
WINDOW = per_epoch(0, (400 + 625) * 256, n=929_589)  # a batch scores about 625 words

CASES: dict[str, Case] = {
    "dense, 5 epochs": partial(race, kind="Autoencoder", products=DENSE, epochs=5),
    "convolutional, 1 epoch": partial(
        race, kind="ConvAutoencoder", products=CONVOLUTIONAL, epochs=1
    ),
    "GRU, 1 epoch": partial(race, kind="RecurrentAutoencoder", products=recurrent(3), epochs=1),
    "tanh, 2 epochs": partial(
        race, kind="RecurrentAutoencoder", products=recurrent(1), epochs=2, cell="tanh"
    ),
    "window model, 1 epoch": partial(race, kind="WindowLM", products=WINDOW, epochs=1),
    "dense, defaults": partial(beside_pca, kind="Autoencoder"),
    "convolutional, defaults": partial(beside_pca, kind="ConvAutoencoder"),
    "recurrent, defaults": partial(beside_pca, kind="RecurrentAutoencoder"),
    "convolutional, denoising": partial(
        beside_pca, kind="ConvAutoencoder", n_components=64, noise=NOISE, epochs=8
    ),
    "window model, defaults": language,
    "window model, large": partial(language, **LARGE_MODEL),
}
