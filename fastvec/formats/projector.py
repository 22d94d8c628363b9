"""The pair of files that the TensorBoard projector loads."""

import os
import re

import numpy as np

from fastvec.core.files import PathLike, replacing
from fastvec.core.keys import Keys
from fastvec.formats.word2vec import write_rows


def write(folder: PathLike, keys: Keys, matrix: np.ndarray) -> None:
    labels = list(map(str, keys))
    if matrix.shape[1] < 2:
        raise ValueError("the projector needs at least 2 dimensions")
    # It has no quoting and skips blank lines, which would shift every later label.
    for label in labels:
        if re.search(r"[\t\r\n]|^[\s\ufeff]*$", label):
            raise ValueError(f"the projector format cannot hold the key {label!r}; rename it")
    os.makedirs(folder, exist_ok=True)
    with (
        replacing(os.path.join(folder, "metadata.tsv")) as metadata,
        replacing(os.path.join(folder, "vectors.tsv")) as vectors,
    ):
        write_rows(vectors, None, matrix, False, b"\t")
        metadata.write("".join(f"{label}\n" for label in labels).encode(errors="surrogateescape"))
