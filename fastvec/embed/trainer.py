"""What the trainers of word vectors share: common options, `vectors_`, and checks of a run."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fastvec.base.auto_options import Auto as Auto
from fastvec.base.auto_options import AutoOptions
from fastvec.base.estimator import Estimator
from fastvec.base.spellings import ExplainsOptions
from fastvec.core.keys import as_list
from fastvec.core.memory import row_blocks
from fastvec.core.progress import Progress
from fastvec.core.random import Seed, check_random_state, is_generator
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.text.corpus.corpus import Corpus
from fastvec.vectors.internal import wrap_vectors
from fastvec.vectors.vectors import Vectors

if TYPE_CHECKING:
    from typing_extensions import Self

UNSAVED_OPTIONS = {"init", "checkpoint", "callback", "client"}  # They belong to one process.
MAX_WINDOW = 10_000
LOSS_NOISE = 1.15  # On a text with nothing to learn, SGD ends a few percent above its start.
MAX_WEIGHT = 1e4  # Trained weights stay near 1. Past this size, a run has diverged.


@dataclasses.dataclass(eq=False, repr=False)
class Trainer(Estimator, ExplainsOptions):
    """An estimator that learns `vectors_` from a text.

    A subclass fits inside `_fitting(reset=False)`, so that the earlier vectors can be read until
    the new ones are ready, and ends with `_set_vectors`.
    """

    _learns_vectors: ClassVar[bool] = True  # `TextEmbedder`, in an earlier layer, asks for this.
    # The options that an earlier version lacked, each with the value that gives its behaviour.
    _added_options: ClassVar[State] = {}

    dim: int = 100
    _: dataclasses.KW_ONLY
    min_count: int = 5
    max_vocab: int | None = None
    n_jobs: int | None = -1
    random_state: Seed = None
    progress: Progress = "auto"

    if TYPE_CHECKING:
        vectors_: Vectors = dataclasses.field(init=False)

    def _check_options(self) -> None:
        check_integer("dim", self.dim, 1, MAX_DIM)
        self._check_min_count()
        check_choice("progress", self.progress, ["auto", True, False])
        count_threads(self.n_jobs)
        if self.max_vocab is not None:
            check_integer("max_vocab", self.max_vocab, 1)
        check_random_state(self.random_state)

    def _check_min_count(self) -> None:
        check_integer("min_count", self.min_count, 0)

    def _set_vectors(self, vectors: Vectors) -> None:
        """Set `vectors_`, and record the options that gave them, which `set_params` may change."""
        options = self._storable_options()
        init = getattr(self, "init", None)
        if init is not None and options.get("freeze"):
            # List the frozen keys. A file lacks `init`, without which True would mean other keys.
            keys = vectors.keys()
            rows = keys.find(init.keys() if options["freeze"] is True else options["freeze"])
            options["freeze"] = keys.at(rows[rows >= 0])
        self._fitted_options = options
        self.vectors_ = vectors

    def _storable_options(self) -> State:
        """Return the options that a file or checkpoint can hold, as JSON values.

        A generator becomes None. A checkpoint holds the seed that was drawn from it.
        """
        options = {}
        for field in dataclasses.fields(self):
            if field.name in UNSAVED_OPTIONS:
                continue
            value = getattr(self, field.name)
            if np.iterable(value) and not isinstance(value, str):
                value = as_list(value)
            options[field.name] = value
        if is_generator(self.random_state):
            options["random_state"] = None
        return options

    def __setstate__(self, state: State) -> None:
        """Restore a pickle, which may be from before some options were added."""
        super().__setstate__(self._added_options | state)
        if "_fitted_options" in state:
            self._fitted_options = self._added_options | self._fitted_options

    def _state(self) -> State:
        return {"vectors": self.vectors_._state(), "options": self._fitted_options}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        options = cls._added_options | state["options"]
        names = options.keys() - UNSAVED_OPTIONS  # A file must not name a checkpoint.
        model = cls._from_options({name: options[name] for name in names})
        model._set_vectors(Vectors._from_state(state["vectors"]))
        model.vectors_.keys().check()
        return model


class AutoTrainer(Trainer, AutoOptions):
    """A trainer that chooses, from the data, each option that is "auto"."""

    def _state(self) -> State:
        return super()._state() | {"chosen_options": self._chosen_options}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = super()._from_state(state)
        model._restore_chosen_options(state.get("chosen_options", {}))
        return model


def wrap_word_rows(corpus: Corpus, matrix: np.ndarray) -> Vectors:
    """Return `Vectors` that give the rows of `matrix` to a corpus's commonest words, uncopied."""
    n = len(matrix)
    return wrap_vectors(
        corpus.keys.first(n), matrix, counts=corpus.counts[:n].copy(), tokenizer=corpus._tokenizer
    )


def fill_uniform(matrix: np.ndarray, dim: int, rng: np.random.Generator, scale: float = 1) -> None:
    """Fill the first `dim` columns in place, uniformly from `-scale / dim` to `scale / dim`."""
    for rows in row_blocks(len(matrix), dim):
        uniform = rng.random((rows.stop - rows.start, dim), np.float32)
        matrix[rows, :dim] = (2 * uniform - 1) / (dim / scale)


def check_not_diverged(learning_rate: float, *matrices: np.ndarray) -> None:
    """Raise if any weight is NaN or larger in size than `MAX_WEIGHT`."""
    if not all(-MAX_WEIGHT < matrix.min() <= matrix.max() < MAX_WEIGHT for matrix in matrices):
        raise ValueError(
            f"training diverged with learning_rate={learning_rate:g}; use a lower learning_rate"
        )


def check_not_worse(
    learning_rate: float, start_loss: float, end_loss: float, slack: float = 0
) -> None:
    """Refuse a run that ends with a higher loss than it began with, beyond the noise of SGD.

    `slack` is a further allowance, in the units of the loss, for the error in measuring it.
    """
    if not end_loss <= LOSS_NOISE * start_loss + slack:
        raise ValueError(
            f"training diverged with learning_rate={learning_rate:g}: the loss rose from "
            f"{start_loss:.3g} to {end_loss:.3g}; use a lower learning_rate"
        )


def no_pairs_error(min_count: int) -> ValueError:
    """Return the error for a text in which no two words of the vocabulary share a line."""
    return ValueError(
        f"no line has two words that reach min_count={min_count}, so there is nothing to learn "
        "from; a line must be a whole sentence or list of tokens, not a single word"
    )
