import numpy as np
import pytest

from fastvec.vectors.index import segment, tail


@pytest.fixture
def tiny_tail(monkeypatch):
    """Make the tail hold eight rows, so that a few changes cause merges."""
    monkeypatch.setattr(tail, "MIN_TAIL_ROWS", 8)
    monkeypatch.setattr(tail, "MAX_TAIL_ROWS", 8)


@pytest.fixture
def always_probes(monkeypatch):
    force_probing(monkeypatch)


def force_probing(monkeypatch):
    """Make each segment of over 4,000 rows keep an IVF, and use it wherever it is calibrated."""
    monkeypatch.setattr(segment, "MIN_IVF_ROWS", 4000)
    monkeypatch.setattr(segment, "MIN_IVF_VALUES", 0)
    for module in ("fastvec.vectors.index.segment", "fastvec.search.segmented"):
        monkeypatch.setattr(f"{module}.scan_cost", lambda *_: 1e12)


@pytest.fixture
def clustered(rng):
    """Return a function that draws rows and their clusters, from 60 that overlap."""
    centers = rng.standard_normal((60, 128))

    def draw(n_rows, dim=24):
        clusters = rng.integers(60, size=n_rows)
        rows = (centers[clusters, :dim] + rng.standard_normal((n_rows, dim))) * 0.96 ** np.arange(
            dim
        )
        return rows.astype(np.float32), clusters

    return draw
