"""How far a training run has come: its callback, and the checkpoint from which it can resume."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from fastvec.base.layouts import LAYOUTS
from fastvec.core.logging import log_info
from fastvec.core.random import Seed, draw_seed
from fastvec.core.state import State, check_layout, check_stored_array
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

if TYPE_CHECKING:
    from distributed import Client


Callback = Callable[[int, float, Vectors], object]

FILE_KIND = "Checkpoint"
SAVE_INTERVAL_SECONDS = 600  # within an epoch
# A resumed run may change these options. `freeze` is compared as part of the starting weights.
UNCOMPARED_OPTIONS = {"n_jobs", "progress", "max_memory", "freeze"}
# The entries of a run's identity that are digests. An error message names them by these words.
TEXT_DIGEST = "text"
START_DIGEST = "init, freeze or earlier fit"


def check_run_options(checkpoint: object, callback: object) -> None:
    """Raise unless `checkpoint` is None or a writable file, and `callback` None or a function."""
    if checkpoint is not None and not isinstance(checkpoint, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a file; got {checkpoint!r:.60}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function; got {callback!r:.60}")
    if checkpoint is not None:
        check_writable(checkpoint)
        if is_stream(checkpoint):
            raise ValueError(f"checkpoint must be a file that can be read again; got {checkpoint}")


class ResumableTrainer(Protocol):
    """A `Trainer` that has the options `checkpoint`, `callback` and `client`."""

    _kind: ClassVar[str]
    _added_options: ClassVar[State]
    checkpoint: PathLike | None
    callback: Callback | None
    random_state: Seed
    n_jobs: int | None

    @property
    def client(self) -> Client | None: ...

    def _storable_options(self) -> State: ...


class RunOptions(NamedTuple):
    """What a `TrainingRun` needs to know of its trainer."""

    trainer_name: str
    storable_options: State  # Those that affect the result must match the checkpoint's.
    added_options: State  # An earlier version's checkpoint lacks these, and ran as they say.
    on_cluster: bool
    checkpoint: PathLike | None
    callback: Callback | None
    random_state: Seed
    n_jobs: int | None

    @classmethod
    def from_trainer(cls, trainer: ResumableTrainer) -> RunOptions:
        return cls(
            trainer_name=trainer._kind,
            storable_options=trainer._storable_options(),
            added_options=trainer._added_options,
            on_cluster=trainer.client is not None,
            checkpoint=trainer.checkpoint,
            callback=trainer.callback,
            random_state=trainer.random_state,
            n_jobs=trainer.n_jobs,
        )

    @property
    def is_seeded(self) -> bool:
        return self.random_state is not None


class TrainingRun:
    """The seed and the progress of one fit. It resumes from the checkpoint, if that file exists.

    `text_arrays` and `start_arrays` identify the text and the starting weights. They are read only
    if there is a checkpoint. A checkpoint of another run is an error, unless its id is `follows`:
    that is the fit which this one continues, and its checkpoint is overwritten.

    Attributes:
        id: A digest of the options, the text and the start; None without a checkpoint.
        losses: The mean loss of each finished epoch.
        start_loss: The loss of the starting weights, if the trainer has measured it.
        position: How many segments of the current epoch have been trained.
        totals: The current epoch's sum of losses so far, and the number of terms in that sum.
    """

    def __init__(
        self,
        options: RunOptions,
        *,
        text_arrays: Iterable[np.ndarray],
        start_arrays: Iterable[np.ndarray],
        follows: str | None = None,
    ) -> None:
        self.options = options
        self.seed = draw_seed(options.random_state)
        self.id: str | None = None
        self.losses: list[float] = []
        self.start_loss: float | None = None
        self.position = 0
        self.totals = np.zeros(2)
        self._resumed_weights: State = {}
        self._last_save_time = time.monotonic()
        path = options.checkpoint
        if path is None:
            return
        self._identity = _describe_run(options, text_arrays, start_arrays)
        self.id = _run_id(self._identity)
        if exists(path):
            try:
                self._resume(path, follows)
            except ValueError as error:
                raise ValueError(
                    f"cannot resume from {os.fspath(path)}: {error}; "
                    "delete it or name another checkpoint"
                ) from None

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        """Overwrite the weights in place with those of the checkpoint, if the run has resumed."""
        if self._resumed_weights:
            for name, array in weights.items():
                saved = self._resumed_weights.get(name)
                array[...] = check_stored_array(saved, np.float32, *array.shape)
        self._resumed_weights = {}

    @property
    def reads_weights_each_epoch(self) -> bool:
        """Whether a checkpoint or a callback needs the weights before the run ends."""
        return self.options.checkpoint is not None or self.options.callback is not None

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._last_save_time >= SAVE_INTERVAL_SECONDS

    def save(self, weights: dict[str, np.ndarray]) -> None:
        """Write the weights and the progress to the checkpoint, if the run has one."""
        if self.options.checkpoint is not None:
            state = {
                "identity": self._identity,
                "seed": self.seed,
                "weights": weights,
                "losses": self.losses,
                "position": self.position,
                "totals": self.totals,
                "start_loss": self.start_loss,
            }
            with ThreadLimit(self.options.n_jobs):
                write_state(self.options.checkpoint, FILE_KIND, state)
        self._last_save_time = time.monotonic()

    def end_epoch(
        self, weights: dict[str, np.ndarray], current_vectors: Callable[[], Vectors]
    ) -> bool:
        """Record the epoch's loss, save, and call the callback. Return whether it stops the run."""
        loss_sum, n_terms = self.totals
        loss = float(loss_sum / max(n_terms, 1))
        self.losses.append(loss)
        self.position = 0
        self.totals = np.zeros(2)
        epoch = len(self.losses)
        log_info("%s: epoch %d, loss %.4g", self.options.trainer_name, epoch, loss)
        self.save(weights)
        callback = self.options.callback
        return bool(callback and callback(epoch, loss, current_vectors()))

    def _resume(self, path: PathLike, follows: str | None) -> None:
        """Take over a checkpoint's progress, unless it is the checkpoint of the run `follows`."""
        state = _read_checkpoint(path)
        if _run_id(state["identity"]) == follows:
            return
        saved_identity = self.options.added_options | parse_json_object(state["identity"])
        _check_same_run(json.loads(self._identity), saved_identity)
        self.seed = check_integer("its seed", state["seed"], 0)
        self.position = check_integer("its position", state["position"], 0)
        self.losses = [float(loss) for loss in state["losses"]]
        self.start_loss = None if state.get("start_loss") is None else float(state["start_loss"])
        self.totals = check_stored_array(state["totals"], np.float64, 2).copy()
        self._resumed_weights = dict(state["weights"])
        log_info("%s: resuming after %d epochs", self.options.trainer_name, len(self.losses))


def _describe_run(
    options: RunOptions, text_arrays: Iterable[np.ndarray], start_arrays: Iterable[np.ndarray]
) -> str:
    """Return a run's identity: JSON that holds all that a resumed run must have in common."""
    stored = options.storable_options
    identity = {
        "trainer": options.trainer_name,
        "client": "a Client" if options.on_cluster else None,
        **{name: value for name, value in stored.items() if name not in UNCOMPARED_OPTIONS},
        TEXT_DIGEST: _digest_arrays(text_arrays),
        START_DIGEST: _digest_arrays(start_arrays),
    }
    return json.dumps(identity, default=np.generic.item)


def _run_id(identity: str) -> str:
    """Return the SHA-256 of a run's identity, which a saved model keeps in its place."""
    return hashlib.sha256(identity.encode()).hexdigest()


def _digest_arrays(arrays: Iterable[np.ndarray]) -> str:
    """Return the SHA-256 of the arrays' sizes and bytes."""
    digest = hashlib.sha256()
    for array in map(np.asarray, arrays):
        digest.update(array.nbytes.to_bytes(8, "little"))
        for block in byte_blocks(array):
            digest.update(block)
    return digest.hexdigest()


def _read_checkpoint(path: PathLike) -> State:
    """Return a checkpoint's verified contents. Any other file raises `ValueError`."""
    with open_single(path) as (_, file):
        if not is_container(file.peek(PEEK)):
            raise ValueError("it is not a checkpoint")
        with seekable(file) as local:
            kind, state = read_state(local, verify=True)
    if kind != FILE_KIND:
        raise ValueError(f"it holds a {kind!r:.40}, not a checkpoint")
    check_layout(state, LAYOUTS[FILE_KIND])
    return state


def _check_same_run(identity: State, saved_identity: State) -> None:
    """Raise a `ValueError` that names the first entry in which the identities differ."""
    for name, value in identity.items():
        saved = saved_identity.get(name)
        if saved == value:
            continue
        if name in (TEXT_DIGEST, START_DIGEST):
            raise ValueError(f"it is from a run with another {name}")
        raise ValueError(f"it is from a run with {name}={saved!r}, not {value!r}")
