"""The ways to hold the rows of a set of vectors.

A new kind is a `Storage` that is listed here. What it saves as "matrix" is
declared in `fastvec/base/layouts.py`.
"""

from fastvec.core.state import State
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.compressed import Int4Storage, Int8Storage, ProductStorage
from fastvec.vectors.storage.floats import Float16Storage, Float32Storage

STORAGES: dict[str, type[Storage]] = {
    kind.name: kind
    for kind in (Float32Storage, Float16Storage, Int8Storage, Int4Storage, ProductStorage)
}


def storage_from_state(state: State, n_rows: int) -> Storage:
    """Check and rebuild the storage that a file or a pickle holds."""
    # The float32 storage takes what no kind claims, and its checks then say what is damaged.
    kind = next((kind for kind in STORAGES.values() if kind.wrote(state)), Float32Storage)
    return kind.from_state(state, n_rows)
