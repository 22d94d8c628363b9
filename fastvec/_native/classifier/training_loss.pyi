from enum import IntEnum
from typing import final

import numpy as np
from numpy.typing import NDArray

from ..sgd.logistic import HogwildWorker as HogwildWorker
from ..sgd.logistic import Worker as Worker
from .training_source import DocumentSource

BATCH_EXAMPLES: int

class Loss(IntEnum):
    SOFTMAX = 0
    ONE_VS_ALL = 1
    HIERARCHICAL = 2

@final
class ClassifierWorker(HogwildWorker):
    def __init__(
        self,
        source: DocumentSource,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        loss: Loss,
        label_ids: NDArray[np.int32],
        label_offsets: NDArray[np.int64],
        paths: tuple[NDArray[np.int64], NDArray[np.uint32]],
        biases: NDArray[np.float32],
        states: NDArray[np.float32],
        rates: NDArray[np.float32],
        output_rate: float,
        easy_gradient: float,
        min_visits: float,
        full_step_size: float,
        **options: object,
    ) -> None: ...
    def means(self, documents: NDArray[np.int32]) -> NDArray[np.float32]: ...
