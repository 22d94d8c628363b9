"""The one seeding rule: what a `random_state` may be, and how it becomes random numbers.

An integer is the seed itself. A `Generator` or `RandomState` is advanced by drawing a seed from it,
and None draws one from NumPy's global state, as scikit-learn does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fastvec.core.validation import INTEGERS, check_integer

if TYPE_CHECKING:
    Seed: TypeAlias = int | np.integer | np.random.Generator | np.random.RandomState | None
else:
    Seed = object  # NumPy imports `np.random` on first use, and serving never needs it.

LEGACY_SEED_LIMIT = 2**32  # `RandomState` takes only smaller integers


def is_generator(random_state: object) -> bool:
    """Return whether this is a NumPy generator, of the new kind or the legacy one."""
    if random_state is None or isinstance(random_state, INTEGERS):
        return False  # Loading a trainer thus leaves `np.random` unimported.
    return isinstance(random_state, np.random.Generator | np.random.RandomState)


def check_random_state(random_state: object) -> None:
    """Raise unless this is None, an integer that is not negative, or a NumPy generator."""
    if isinstance(random_state, INTEGERS):
        check_integer("random_state", random_state, 0)
    elif random_state is not None and not is_generator(random_state):
        raise TypeError(
            "random_state must be an integer, a numpy.random.Generator, a "
            f"numpy.random.RandomState or None; got {random_state!r:.60}"
        )


def draw_seed(random_state: Seed) -> int:
    """Return the integer seed of one fit or call. It may exceed 64 bits, so give it to NumPy."""
    check_random_state(random_state)
    if random_state is None:
        return int(np.random.randint(2**31))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return int(random_state)


def make_generator(random_state: Seed) -> np.random.Generator:
    """Return a new generator for one fit or call."""
    return np.random.default_rng(draw_seed(random_state))


def make_legacy_generator(random_state: Seed) -> np.random.RandomState:
    """Return a `RandomState`, for a method that must draw the numbers that scikit-learn draws.

    A given `RandomState` is returned itself, as it is there.
    """
    if isinstance(random_state, np.random.RandomState):
        return random_state
    seed = draw_seed(random_state)
    return np.random.RandomState(seed if seed < LEGACY_SEED_LIMIT else np.random.MT19937(seed))
