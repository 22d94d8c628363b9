from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Points: TypeAlias = NDArray[np.float32]

PADDING: int

def attract(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    affinities: NDArray[np.float32],
    targets: _Points,
    sources: _Points,
    forces: _Points,
    start: int,
    stop: int,
    student_t: bool,
    with_loss: bool,
) -> float: ...
def repel(
    targets: _Points,
    sources: _Points,
    n_sources: int,
    forces: _Points,
    kernel_sums: _Points,
    start: int,
    stop: int,
) -> None: ...
def repel_near(
    points: _Points,
    runs: NDArray[np.int64],
    cells: NDArray[np.int64],
    radius: float,
    forces: _Points,
    kernel_sums: _Points,
    start: int,
    stop: int,
) -> None: ...
def gaussian_log_sums(
    targets: _Points, sources: _Points, n_sources: int, log_sums: _Points, start: int, stop: int
) -> None: ...
def gaussian_repel(
    targets: _Points,
    sources: _Points,
    n_sources: int,
    log_sums: _Points,
    forces: _Points,
    start: int,
    stop: int,
) -> None: ...
def gradient_step(
    points: _Points,
    velocities: _Points,
    gains: _Points,
    attraction: _Points,
    repulsion: _Points,
    attraction_rate: float,
    repulsion_rate: float,
    momentum: float,
    max_step: float,
) -> None: ...
