from typing import final

import numpy as np
from numpy.typing import NDArray

STRIPS: int

@final
class DocumentSource:
    def __init__(
        self,
        keep_thresholds: NDArray[np.uint32],
        offsets: NDArray[np.int64],
        *,
        window: int,
        averages_inputs: bool,
        max_segment_length: int,
    ) -> None: ...
    @property
    def capsule(self) -> object: ...
    def open(self, tokens: NDArray[np.int32], segments: NDArray[np.int64]) -> None: ...
