"""Classifiers in fastText's `.bin` and `.ftz` files."""

from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec.embed.classifier.model import ClassifierModel


def read_fasttext(data: NDArray[np.uint8]) -> ClassifierModel:
    """Parse the bytes of a supervised `.bin` or `.ftz` file, such as `FileBuffer.read` gives.

    Raises `ValueError`, without the file's name.
    """
    raise NotImplementedError


def write_fasttext(model: ClassifierModel, file: IO[bytes]) -> None:
    """Write a `.bin` file, or a `.ftz` file if the model is quantised.

    What fastText cannot express raises `ValueError` before anything is written.
    """
    raise NotImplementedError
