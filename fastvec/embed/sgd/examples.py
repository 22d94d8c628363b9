"""What the SGD engines need to know about a model's training examples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fastvec._native.sgd.logistic import ExampleSource


class Examples(Protocol):
    """Describes examples of the form "these input rows predict this target", and makes sources.

    A source is the compiled object that turns tokens into examples on one thread, as
    src_c/sgd/examples.pxd defines it. The statistics here size jobs, threads and hot rows.
    Inputs and targets should be numbered by falling frequency, since only first rows can be hot.
    """

    @property
    def input_frequencies(self) -> NDArray[np.float64]:
        """Each input row's fraction of all uses of input rows."""

    @property
    def target_frequencies(self) -> NDArray[np.float64]:
        """Each target's fraction of the examples."""

    @property
    def n_per_epoch(self) -> float:
        """The expected number of examples in an epoch."""

    @property
    def inputs_per_example(self) -> int:
        """The typical number of inputs of an example."""

    @property
    def predictions_per_example(self) -> int:
        """1 if an example's inputs are averaged, and `inputs_per_example` if each is used alone."""

    @property
    def margin(self) -> int:
        """How many tokens on either side of a segment its examples may need."""

    def input_ids(self, tokens: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the sorted, distinct input rows that the examples of these tokens may use."""

    def new_source(self, max_segment_length: int) -> ExampleSource:
        """Return a source for one thread."""
