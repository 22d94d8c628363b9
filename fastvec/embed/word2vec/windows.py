"""Word2vec's training examples: the words of a window predict its centre."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import gather_segments
from fastvec._native.word2vec import windows

MARGIN_WINDOWS = 8  # A window reaches across dropped words, so a margin holds several.


def keep_probabilities(counts: NDArray[np.int64], subsample: float) -> NDArray[np.float64]:
    """Return each word's probability of surviving subsampling, by the original word2vec's rule."""
    if not subsample:
        return np.ones(len(counts))
    ratio = subsample * counts.sum() / counts
    return np.minimum(1, np.sqrt(ratio) + ratio)


class WindowExamples(NamedTuple):
    """The `Examples` of skip-gram and CBOW: one for each word that survives subsampling."""

    window: int | None  # None is the whole line.
    cbow: bool
    keep_thresholds: NDArray[np.uint32]  # each word's probability of surviving, times 2**32 - 1
    frequencies: NDArray[np.float64]  # each word's fraction of the text after subsampling
    n_per_epoch: float

    @classmethod
    def from_counts(
        cls,
        total_counts: NDArray[np.int64],
        text_counts: np.ndarray,
        *,
        window: int | None,
        cbow: bool,
        subsample: float,
    ) -> "WindowExamples":
        """Describe the windows of a text that has `text_counts` of each word.

        Subsampling goes by `total_counts`, which include any texts that were trained on earlier.
        """
        keep = keep_probabilities(total_counts, subsample)
        n_kept = float(keep @ text_counts)
        return cls(
            window=window,
            cbow=cbow,
            keep_thresholds=(keep * (2**32 - 1)).astype(np.uint32),
            frequencies=keep * text_counts / (n_kept or 1),
            n_per_epoch=n_kept,
        )

    @property
    def input_frequencies(self) -> NDArray[np.float64]:
        return self.frequencies

    @property
    def target_frequencies(self) -> NDArray[np.float64]:
        return self.frequencies

    @property
    def inputs_per_example(self) -> int:
        """The mean number of contexts. A window's radius is uniform from 1 to `window`."""
        return int(windows.WHOLE_LINE_CONTEXTS) if self.window is None else self.window + 1

    @property
    def predictions_per_example(self) -> int:
        """CBOW predicts the centre once, and skip-gram once from each context."""
        return 1 if self.cbow else self.inputs_per_example

    @property
    def margin(self) -> int:
        """How many tokens on either side of a segment to copy with it, for its windows."""
        if self.window is None:
            return int(windows.WHOLE_LINE_MARGIN)
        return MARGIN_WINDOWS * self.window

    def input_ids(self, tokens: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the sorted, distinct words of the vocabulary that occur among the tokens."""
        return gather_segments.distinct_ids(tokens, len(self.frequencies))

    def new_source(self, max_segment_length: int) -> windows.WindowSource:
        """Return the kernel that forms one thread's windows."""
        return windows.WindowSource(
            self.keep_thresholds,
            window=self.window or 0,
            cbow=self.cbow,
            max_segment_length=max_segment_length,
        )
