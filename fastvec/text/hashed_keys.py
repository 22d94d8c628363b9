"""Keys that an object must recognise but may not hold as text, such as stop words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys.salted_hash import HashIndex, salted_hashes
from fastvec.core.state import State, check_stored_array

SALT_BYTES = 16


def derive_salt(*arrays: np.ndarray) -> bytes:
    """Return a salt that depends on these data, so that equal runs still save equal bytes."""
    import hashlib  # This loads OpenSSL, which opening a file does not need.

    digest = hashlib.sha256(b"fastvec salt")
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()[:SALT_BYTES]


@dataclass(frozen=True, eq=False, repr=False)
class HashedKeys:
    """A sequence of keys, each as its 64-bit salted hash."""

    salt: bytes
    hashes: NDArray[np.int64]

    @classmethod
    def of(cls, salt: bytes, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> "HashedKeys":
        """Return the hashes of packed keys, in their order."""
        return cls(salt, salted_hashes(salt, text, offsets))

    def __len__(self) -> int:
        return len(self.hashes)

    def __contains__(self, key: str) -> bool:
        return key in self.index

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, HashedKeys):
            return NotImplemented
        return self.salt == other.salt and np.array_equal(self.hashes, other.hashes)

    def __hash__(self) -> int:
        return hash(self.salt)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the hashes without their look-up table."""
        return HashedKeys, (self.salt, self.hashes)

    @cached_property
    def index(self) -> HashIndex:
        """The look-up table, which answers `key in index` for a string."""
        return HashIndex(self.salt, self.hashes)

    def find(self, text: NDArray[np.uint8], offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the row of each packed key, or -1."""
        if not len(self):
            return np.full(len(offsets) - 1, -1, np.int64)
        return self.index.find_hashes(salted_hashes(self.salt, text, offsets))

    def state(self) -> State:
        return {"salt": self.salt.hex(), "hashes": self.hashes}

    @classmethod
    def from_state(cls, state: State) -> "HashedKeys":
        if len(salt := bytes.fromhex(state["salt"])) != SALT_BYTES:
            raise ValueError("a salt is damaged")
        return cls(salt, check_stored_array(state["hashes"], np.int64, None))
