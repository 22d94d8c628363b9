"""The pair of files that the TensorBoard projector loads."""

import re

import numpy as np

from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.io.csv_cells import escape_formulas
from fastvec.io.formats.word2vec import write_rows
from fastvec.io.outputs import atomic_outputs
from fastvec.io.paths import PathLike

FILES = ["metadata.tsv", "vectors.tsv"]


def write(folder: PathLike, keys: Keys, matrix: np.ndarray) -> None:
    """Write a line for each key to metadata.tsv, and a line for each row to vectors.tsv."""
    labels = list(map(str, keys))
    if matrix.shape[1] < 2:
        raise ValueError("the projector needs at least 2 dimensions")
    # The projector has no quoting and skips blank lines, which would shift every later label.
    for label in labels:
        if re.search(r"[\t\r\n]|^[\s\ufeff]*$", label):
            raise ValueError(f"the projector format cannot hold the key {label!r}; rename it")
    lines = "".join(f"{label}\n" for label in escape_formulas(labels))
    log_info("writing %d vectors of %d dimensions for the projector", *matrix.shape)
    with atomic_outputs(folder, FILES) as (metadata, vectors):
        write_rows(vectors, None, matrix, binary=False, separator=b"\t")
        metadata.write(lines.encode(errors="surrogateescape"))
