"""The families of cases, and the outside files that some cases need."""

from pathlib import Path
from typing import NamedTuple

FAMILIES = [
    "word2vec",
    "updates",
    "classifier",
    "doc2vec",
    "counts",
    "compression",
    "index",
    "changes",
    "linear",
    "kernel",
    "nmf",
    "kmeans",
    "manifold",
    "umap",
    "regions",
    "neural",
]
"""Each is a module here, whose `cases(setup)` returns its cases by name and runs nothing."""


class Setup(NamedTuple):
    """Cases use these paths only when they run, so the tests can list cases without them."""

    data: Path | None = None
    glove: Path | None = None
