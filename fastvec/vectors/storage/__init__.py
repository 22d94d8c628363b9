"""The ways to hold the rows of a set of vectors.

A new kind is a `Storage` that is listed here. If it saves other arrays than "matrix", they are
declared in `fastvec/base/layouts.py`.
"""

from fastvec.core.state import State
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.floats import Float16Storage, Float32Storage

STORAGES: dict[str, type[Storage]] = {kind.name: kind for kind in (Float32Storage, Float16Storage)}


def storage_from_state(state: State, n_rows: int) -> Storage:
    """Check and rebuild the storage that a file or a pickle holds."""
    # The float32 storage takes what no kind claims, and its checks then say what is damaged.
    kind = next((kind for kind in STORAGES.values() if kind.wrote(state)), Float32Storage)
    return kind.from_state(state, n_rows)
