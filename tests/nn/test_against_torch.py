"""Whole models beside the same ones in PyTorch: the loss, and then several steps of Adam."""

import numpy as np
import pytest
import torch
from sklearn.base import clone

import fastvec as fv
from benchmarks import torch_models
from tests.helpers import topic_lines

ONE_BATCH = {"epochs": 6, "batch_size": 1000, "validation_fraction": 0, "random_state": 0}
STILL = {"learning_rate": 1e-30}
RATE = 0.01


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("model", "twin", "shape"),
    [
        (fv.Autoencoder(3, hidden=(21, 9)), "Dense", (19,)),
        (fv.Autoencoder(3, hidden=()), "Dense", (19,)),
        (fv.ConvAutoencoder(3, filters=(5, 17), hidden=11), "Convolutional", (7, 10, 3)),
        (fv.ConvAutoencoder(3, filters=(5, 17), hidden=()), "Convolutional", (7, 10, 3)),
        (fv.ConvAutoencoder(3, filters=(), hidden=11), "Convolutional", (7, 10, 3)),
        (fv.ConvAutoencoder(3, filters=(), hidden=()), "Convolutional", (7, 10, 3)),
        (fv.RecurrentAutoencoder(3, hidden=19), "Recurrent", (6, 5)),
        (fv.RecurrentAutoencoder(3, hidden=19, cell="tanh"), "Recurrent", (6, 5)),
    ],
)
def test_autoencoders(rng, model, twin, shape):
    x = rng.standard_normal((30, *shape)).astype(np.float32).cumsum(axis=1)
    start = clone(model).set_params(**ONE_BATCH, **STILL).fit(x)
    trained = clone(model).set_params(**ONE_BATCH, learning_rate=RATE).fit(x)
    data = torch.tensor((x - start.mean_.reshape(-1, *shape[1:])) / start.scale_).float()
    twin, unit = getattr(torch_models, twin)(start.weights_), start.scale_**2 / start.mean_.size
    assert -start.score(x) == pytest.approx(torch_models.mean_loss(twin, data) * unit, rel=1e-5)
    torch_models.train(twin, data, 6, 1000, RATE)
    assert -trained.score(x) == pytest.approx(torch_models.mean_loss(twin, data) * unit, rel=1e-3)
    assert trained.score(x) > 0.98 * start.score(x)


@pytest.mark.parametrize(("right", "hidden"), [(0, 21), (2, 21), (1, 0)])
def test_window_model(right, hidden):
    lines = [[*line, "rare", str(i)] for i, line in enumerate(topic_lines(60))]
    options = ONE_BATCH | {"hidden": hidden, "right": right, "dropout": 0, "weight_decay": 0}
    start = fv.WindowLM(7, min_count=2, **options, **STILL).fit(lines)
    trained = fv.WindowLM(7, min_count=2, **options, learning_rate=3 * RATE).fit(lines)
    twin, data = torch_models.Window(start._weights.arrays()), torch_models.windows(start, lines)
    assert np.log(start.perplexity(lines)) == pytest.approx(torch_models.mean_loss(twin, data))
    torch_models.train(twin, data, 6, 1000, 3 * RATE)
    loss = torch_models.mean_loss(twin, data)
    assert np.log(trained.perplexity(lines)) == pytest.approx(loss, rel=1e-3)
    assert trained.perplexity(lines) < 0.95 * start.perplexity(lines)
