"""How far a training run has come: its callback, and the checkpoint from which it can resume."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastvec.base.layouts import LAYOUTS
from fastvec.core.random import draw_seed
from fastvec.core.state import State, check_layout, checked_array
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_integer
from fastvec.io.container import (
    byte_blocks,
    is_container,
    parse_json_object,
    read_state,
    write_state,
)
from fastvec.io.files import PEEK, open_single, seekable
from fastvec.io.outputs import check_writable
from fastvec.io.paths import PathLike, exists, is_stream
from fastvec.vectors.vectors import Vectors

Callback = Callable[[int, float, Vectors], object]

KIND = "Checkpoint"
SAVE_SECONDS = 600  # within an epoch
FREE_OPTIONS = {"n_jobs", "progress", "max_memory", "freeze"}  # `freeze` counts with the start


def check_run_options(checkpoint: object, callback: object) -> None:
    if checkpoint is not None and not isinstance(checkpoint, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a file; got {checkpoint!r:.60}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function; got {callback!r:.60}")
    if checkpoint is not None:
        check_writable(checkpoint)
        if is_stream(checkpoint):
            raise ValueError(f"checkpoint must be a file that can be read again; got {checkpoint}")


class Run:
    """`text` and `start` are arrays that tell this run from any other with the same options.

    They are read only if there is a checkpoint. One that the run `follows` may be replaced.

    Attributes:
        losses: of the finished epochs.
        start_loss: of the weights that the run began with, if the trainer has measured it.
        position: how much of the next is done.
        totals: its sum of losses so far, and the number of terms.
    """

    def __init__(
        self,
        trainer: Any,
        text: Iterable[np.ndarray],
        start: Iterable[np.ndarray],
        follows: str | None = None,
    ) -> None:
        self.path: PathLike | None = trainer.checkpoint
        self.callback: Callback | None = trainer.callback
        self.seed = draw_seed(trainer.random_state)
        self._n_jobs = trainer.n_jobs
        self.losses: list[float] = []
        self.start_loss: float | None = None
        self.position, self.totals, self.name = 0, np.zeros(2), None
        self._saved_weights: State = {}
        self._saved_at = time.monotonic()
        if self.path is None:
            return
        options = {n: x for n, x in trainer._storable_options().items() if n not in FREE_OPTIONS}
        identity = {"trainer": trainer._kind, "client": trainer.client and "a Client", **options}
        identity |= {"text": _digest(text), "init, freeze or earlier fit": _digest(start)}
        self._identity = json.dumps(identity, default=np.generic.item)
        self.name = hashlib.sha256(self._identity.encode()).hexdigest()
        if exists(self.path):
            try:
                self._resume(self.path, follows)
            except ValueError as error:
                raise ValueError(
                    f"cannot resume from {os.fspath(self.path)}: {error}; "
                    "delete it or name another checkpoint"
                ) from None

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        """Overwrite the weights with the checkpoint's, if there is one."""
        if self._saved_weights:
            for name, array in weights.items():
                array[...] = checked_array(self._saved_weights.get(name), np.float32, *array.shape)
        self._saved_weights = {}

    @property
    def is_watched(self) -> bool:
        """Whether the weights are saved or shown before the end."""
        return self.path is not None or self.callback is not None

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_SECONDS

    def save(self, weights: dict[str, np.ndarray]) -> None:
        if self.path is not None:
            progress = {"losses": self.losses, "position": self.position, "totals": self.totals}
            progress["start_loss"] = self.start_loss
            state = {"identity": self._identity, "seed": self.seed, "weights": weights}
            with ThreadLimit(self._n_jobs):
                write_state(self.path, KIND, state | progress)
        self._saved_at = time.monotonic()

    def end_epoch(self, weights: dict[str, np.ndarray], vectors: Callable[[], Vectors]) -> bool:
        """Save the run, and return whether the callback stops it."""
        self.losses.append(float(self.totals[0] / max(self.totals[1], 1)))
        self.position, self.totals = 0, np.zeros(2)
        self.save(weights)
        return bool(self.callback and self.callback(len(self.losses), self.losses[-1], vectors()))

    def _resume(self, path: PathLike, follows: str | None) -> None:
        with open_single(path) as (_, file):
            if not is_container(file.peek(PEEK)):
                raise ValueError("it is not a checkpoint")
            with seekable(file) as local:
                kind, state = read_state(local, verify=True)
        if kind != KIND:
            raise ValueError(f"it holds a {kind!r:.40}, not a checkpoint")
        check_layout(state, LAYOUTS[KIND])
        if hashlib.sha256(state["identity"].encode()).hexdigest() == follows:
            return
        ours, theirs = json.loads(self._identity), parse_json_object(state["identity"])
        for name, value in ours.items():
            if theirs.get(name) != value:
                is_digest = name == "text" or " " in name
                found = (
                    f"another {name}"
                    if is_digest
                    else f"{name}={theirs.get(name)!r}, not {value!r}"
                )
                raise ValueError(f"it is from a run with {found}")
        self.seed = check_integer("its seed", state["seed"], 0)
        self.position = check_integer("its position", state["position"], 0)
        self.losses = [float(loss) for loss in state["losses"]]
        self.start_loss = None if state.get("start_loss") is None else float(state["start_loss"])
        self.totals = checked_array(state["totals"], np.float64, 2).copy()
        self._saved_weights = dict(state["weights"])


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(array.nbytes.to_bytes(8, "little"))
        for piece in byte_blocks(array):
            digest.update(piece)
    return digest.hexdigest()
