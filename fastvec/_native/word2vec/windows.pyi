from typing import final

import numpy as np
from numpy.typing import NDArray

WHOLE_LINE_CONTEXTS: int
WHOLE_LINE_MARGIN: int

@final
class WindowSource:
    def __init__(
        self,
        keep_thresholds: NDArray[np.uint32],
        *,
        window: int,
        cbow: bool,
        max_segment_length: int,
    ) -> None: ...
    @property
    def capsule(self) -> object: ...
    def open(self, tokens: NDArray[np.int32], segments: NDArray[np.int64]) -> None: ...
