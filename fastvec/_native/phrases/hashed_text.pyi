from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class HashedText:
    def __init__(
        self,
        ids: NDArray[np.int32],
        key_text: NDArray[np.uint8],
        key_offsets: NDArray[np.int64],
        connector_ids: NDArray[np.int64],
        delimiter: bytes,
    ) -> None: ...
    @property
    def ids(self) -> NDArray[np.int32]: ...
    @property
    def words(self) -> NDArray[np.uint8]: ...
    def spell(
        self, firsts: NDArray[np.int64], lasts: NDArray[np.int64]
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
