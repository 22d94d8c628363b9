"""The neural models in PyTorch, built from a fastvec model's weights: rivals, and oracles.

Each module maps a batch to the loss that fastvec minimises.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fastvec.nn.training import scheduled_learning_rate


class Twin(nn.Module):
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.weights = weights
        self.tables: list[nn.Parameter] = []  # those with sparse gradients

    def take(self, name: str, *axes: int) -> Tensor:
        values = torch.tensor(self.weights[name])
        return values.permute(*axes) if axes else values

    def linear(self, name: str, n_input_axes: int = 1) -> nn.Linear:
        values = self.take(name).flatten(0, n_input_axes - 1).flatten(1)
        return filled(nn.Linear(*values.shape), values.T, self.take(f"{name}_bias").flatten())

    def hidden(self, name: str, first_axes: int = 1) -> list[nn.Module]:
        layers: list[nn.Module] = []
        while (layer := f"{name}_{len(layers) // 2}") in self.weights:
            layers += [self.linear(layer, 1 if layers else first_axes), nn.ReLU(inplace=True)]
        return layers

    def cell(self, name: str, *inputs: str) -> nn.RNNBase:
        """The named layers' inputs come side by side."""
        from_input = torch.cat([self.take(layer).flatten(1) for layer in inputs])
        input_bias = sum(self.take(f"{layer}_bias").flatten() for layer in inputs)
        width, n_gates, _ = self.weights[name].shape
        cell = (nn.GRU if n_gates == 3 else nn.RNN)(len(from_input), width, batch_first=True)
        from_state, bias = self.take(name).flatten(1), self.take(f"{name}_bias").flatten()
        return filled(cell, from_input.T, from_state.T, input_bias, bias)


def filled(module: Any, *values: Tensor) -> Any:
    with torch.no_grad():
        for parameter, value in zip(module.parameters(), values, strict=True):
            parameter.copy_(value)
    return module


def squared_error(prediction: Tensor, target: Tensor, n_steps: int) -> Tensor:
    return functional.mse_loss(prediction, target, reduction="sum") / n_steps


class Dense(Twin):
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__(weights)
        encoder = [*self.hidden("encoder"), self.linear("code")]
        self.layers = nn.Sequential(*encoder, *self.hidden("decoder"), self.linear("output"))

    def forward(self, x: Tensor) -> Tensor:
        return squared_error(self.layers(x), x, len(x))


class Convolutional(Twin):
    """Takes n × height × width × channels, which is also the order that PyTorch is fastest in."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__(weights)
        stages = range(sum(name.startswith("convolution") for name in weights) // 2)
        self.down = nn.ModuleList(self.filters(f"convolution_{i}", nn.Conv2d) for i in stages)
        self.up = nn.ModuleList(self.filters(f"transposed_{i}", nn.ConvTranspose2d) for i in stages)
        input_axes = 3 if stages else 1
        hidden = self.hidden("encoder", input_axes)
        encoder = [*hidden, self.linear("code", 1 if hidden else input_axes)]
        last = self.linear("maps" if stages else "output")
        self.middle = nn.Sequential(*encoder, *self.hidden("decoder"), last)

    def filters(self, name: str, kind: Any) -> nn.Module:
        values = self.take(name, 3, 2, 0, 1)
        sizes = values.shape[:2] if kind is nn.ConvTranspose2d else values.shape[1::-1]
        layer = filled(kind(*sizes, 3, padding=1), values, self.take(f"{name}_bias"))
        return layer.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        x, sizes = images.permute(0, 3, 1, 2), []
        for layer in self.down:
            sizes.append(x.shape[2:])
            x = functional.max_pool2d(layer(x), 2, ceil_mode=True).relu()
        x = x.permute(0, 2, 3, 1)
        x = self.middle(x.flatten(1)).view(x.shape).permute(0, 3, 1, 2)
        for layer, (height, width) in zip(self.up[::-1], sizes[::-1], strict=True):
            x = functional.interpolate(x.relu(), scale_factor=2)
            x = layer(x if x.shape[2:] == (height, width) else x[..., :height, :width])
        return squared_error(x.permute(0, 2, 3, 1), images, len(images))


class Recurrent(Twin):
    """Takes n × steps × features."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        super().__init__(weights)
        self.encoder, self.code = self.cell("encoder", "encoder_input"), self.linear("code")
        self.decoder, self.output = self.cell("decoder", "decoder_code"), self.linear("output")

    def forward(self, x: Tensor) -> Tensor:
        code = self.code(self.encoder(x)[1][0])
        states = self.decoder(code[:, None].expand(-1, x.shape[1], -1))[0]
        return squared_error(self.output(states), x, x.shape[0] * x.shape[1])


class Window(Twin):
    """Takes rows of context words and then the target.

    Given `counts`, tables have sparse gradients. Given `n_draws` too, training samples words.
    """

    def __init__(
        self,
        weights: dict[str, np.ndarray],
        counts: Any = None,
        n_draws: int = 0,
        dropout: float = 0,
    ) -> None:
        super().__init__(weights)
        self.embedding, self.output, self.bias = self.tables = [
            nn.Parameter(self.take(name).flatten(1))
            for name in ("embedding", "output", "output_bias")
        ]
        self.layers = nn.Sequential(nn.Dropout(dropout))
        if "hidden" in weights:
            self.layers.extend([self.linear("hidden", 2), nn.ReLU(), nn.Dropout(dropout)])
        self.n_draws, self.sparse = n_draws, counts is not None
        if self.sparse:
            self.shares = torch.tensor(counts / counts.sum(), dtype=torch.float32)
            self.noise = self.shares**0.75 / (self.shares**0.75).sum()
            self.cumulative = self.noise.cumsum(0)[:-1]
        if not n_draws:  # every output row is used in every step
            self.tables = [self.embedding] if self.sparse else []

    def forward(self, rows: Tensor) -> Tensor:
        words = functional.embedding(rows[:, :-1], self.embedding, sparse=self.sparse)
        states, targets = self.layers(words.flatten(1)), rows[:, -1]
        if not (self.n_draws and self.training):
            scores = functional.linear(states, self.output, self.bias[:, 0])
            return functional.cross_entropy(scores, targets)
        draws = torch.searchsorted(self.cumulative, torch.rand(self.n_draws))
        chosen, ranks = torch.cat([targets, draws]).unique(return_inverse=True)
        expected = len(rows) * self.shares[chosen] + self.n_draws * self.noise[chosen]
        log_chances, ranks = torch.log(-torch.expm1(-expected)), ranks[: len(rows)]
        output, bias = (functional.embedding(chosen, t, sparse=True) for t in self.tables[1:])
        scores = functional.linear(states, output, bias[:, 0] - log_chances)
        scores.scatter_add_(1, ranks[:, None], log_chances[ranks, None])
        return functional.cross_entropy(scores, ranks)


def train(twin: Twin, data: Tensor, epochs: int, batch_size: int, learning_rate: float) -> None:
    """Fused Adam, with fastvec's batches and rates; tables take its sparse form, as in fastvec."""
    dense = [p for p in twin.parameters() if all(p is not table for table in twin.tables)]
    optimisers: list[Any] = [torch.optim.Adam(dense, fused=True)]
    optimisers += [torch.optim.SparseAdam(twin.tables)] if twin.tables else []
    n_batches = math.ceil(len(data) / batch_size)
    for epoch in range(epochs):
        for i, batch in enumerate(torch.randperm(len(data)).tensor_split(n_batches)):
            twin(data[batch]).backward()
            rate = float(
                scheduled_learning_rate(
                    (i + 0.5) / n_batches, epoch, epochs, n_batches, learning_rate
                )
            )
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                optimiser.zero_grad()


def mean_loss(twin: Twin, data: Tensor) -> float:
    twin.eval()
    with torch.no_grad():
        return sum(len(batch) * twin(batch).item() for batch in data.split(500)) / len(data)


def windows(model: Any, lines: Iterable[list[str]]) -> Tensor:
    """Return a row for each token and line end: its window, and then itself."""
    row_of = {key: row for row, key in enumerate(model.vectors_)}
    end, left, right, rows = row_of["</s>"], model.left, model.right, []
    for line in lines:
        ids = [end] * left + [row_of.get(w, row_of["<unk>"]) for w in line] + [end] * (right + 1)
        for i in range(left, len(ids) - right):
            rows.append([*ids[i - left : i], *ids[i + 1 : i + 1 + right], ids[i]])
    return torch.tensor(rows)
