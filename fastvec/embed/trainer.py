"""What the trainers share: options, the vocabulary cut, and saving."""

import copy
import dataclasses
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fastvec.base.parameters import NotFittedError, Options
from fastvec.core.keys import as_list
from fastvec.core.memory import align_arrays, row_blocks
from fastvec.core.progress import Progress
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.io.container import Saveable
from fastvec.text.corpus.corpus import Corpus
from fastvec.vectors.internal import wrap_vectors
from fastvec.vectors.vectors import Vectors

T = TypeVar("T", bound="Trainer")
UNSAVED = {"init", "checkpoint", "callback", "client"}  # they belong to one process
MAX_WINDOW = 10_000
LOSS_NOISE = 1.15  # on a text with nothing to learn, SGD ends a few percent above its start
MAX_WEIGHT = 1e4  # trained weights stay near 1; past this, a run has blown up


@dataclasses.dataclass(eq=False, repr=False)
class Trainer(Options, Saveable):
    """The options of every trainer.

    Attributes:
        dim: the length of a vector.
        min_count: rarer words are removed before windows are formed.
        max_vocab: keep only this many of the commonest words.
        n_jobs: threads; -1 is every CPU that the process may use.
        random_state: a seed.
        progress: show a bar; "auto" does in a terminal or notebook.
    """

    dim: int = 100
    _: dataclasses.KW_ONLY
    min_count: int = 5
    max_vocab: int | None = None
    n_jobs: int | None = -1
    random_state: int | None = None
    progress: Progress = "auto"

    if TYPE_CHECKING:
        vectors_: Vectors = dataclasses.field(init=False)
    else:

        def __getattr__(self, name: str) -> Any:
            if name.endswith("_") and not name.startswith("_") and "vectors_" not in vars(self):
                raise NotFittedError(
                    f"this {type(self).__name__} has no {name} yet; call fit first"
                )
            return object.__getattribute__(self, name)

    def __getstate__(self) -> State:
        """A copy in another process could not use this one's connection to a cluster."""
        return {name: None if name == "client" else x for name, x in vars(self).items()}

    def __setstate__(self, state: State) -> None:
        vars(self).update(align_arrays(state))

    def __sklearn_clone__(self: T) -> T:
        options = self.get_params()
        if "init" in options:  # a copy depends on no file
            options["init"] = copy.deepcopy(options["init"])
        return type(self)(**options)

    def check_options(self) -> None:
        """Raise an error for any senseless option. `fit` does so before it reads anything."""
        check_integer("dim", self.dim, 1, MAX_DIM)
        check_integer("min_count", self.min_count, 0)
        check_choice("progress", self.progress, ["auto", True, False])
        count_threads(self.n_jobs)
        if self.max_vocab is not None:
            check_integer("max_vocab", self.max_vocab, 1)
        if self.random_state is not None:
            check_integer("random_state", self.random_state, 0)

    def _finish(self, vectors: Vectors) -> None:
        """Keep a result with the options that gave it, which `set_params` may change later."""
        options = self._plain_options()
        if (init := getattr(self, "init", None)) is not None and options.get("freeze"):
            # Without `init`, which is not saved, True would come to mean other keys.
            keys = vectors.keys()
            rows = keys.find(init.keys() if options["freeze"] is True else options["freeze"])
            options["freeze"] = keys.at(rows[rows >= 0])
        self._fitted_options, self.vectors_ = options, vectors

    def _plain_options(self) -> State:
        """Return the options that a file can hold."""
        options = {name: x for name, x in self.get_params().items() if name not in UNSAVED}
        is_listed = {
            name for name, x in options.items() if np.iterable(x) and not isinstance(x, str)
        }
        return options | {name: as_list(options[name]) for name in is_listed}

    def _state(self) -> State:
        return {"vectors": self.vectors_._state(), "options": self._fitted_options}

    @classmethod
    def _from_state(cls: type[T], state: State) -> T:
        model = cls(**{name: x for name, x in state["options"].items() if name not in UNSAVED})
        model.check_options()
        model._finish(Vectors._from_state(state["vectors"]))
        model.vectors_.keys().check()
        return model


def word_vectors(corpus: Corpus, matrix: np.ndarray) -> Vectors:
    """Wrap the rows of a corpus's commonest words, without a copy."""
    n = len(matrix)
    return wrap_vectors(
        corpus.keys.first(n), matrix, counts=corpus.counts[:n].copy(), tokenizer=corpus._tokenizer
    )


def random_start(matrix: np.ndarray, dim: int, rng: np.random.Generator, scale: float = 1) -> None:
    """Fill the first `dim` columns uniformly from `-scale / dim` to `scale / dim`."""
    for rows in row_blocks(len(matrix), dim):
        uniform = rng.random((rows.stop - rows.start, dim), np.float32)
        matrix[rows, :dim] = (2 * uniform - 1) / (dim / scale)


def check_not_diverged(learning_rate: float, *matrices: np.ndarray) -> None:
    if not all(-MAX_WEIGHT < matrix.min() <= matrix.max() < MAX_WEIGHT for matrix in matrices):
        raise ValueError(
            f"training diverged with learning_rate={learning_rate:g}; use a lower learning_rate"
        )


def check_not_worse(
    learning_rate: float, start_loss: float, end_loss: float, slack: float = 0
) -> None:
    """Refuse a run that ends with a higher loss than it began with, beyond the noise of SGD."""
    if not end_loss <= LOSS_NOISE * start_loss + slack:
        raise ValueError(
            f"training diverged with learning_rate={learning_rate:g}: the loss rose from "
            f"{start_loss:.3g} to {end_loss:.3g}; use a lower learning_rate"
        )


def no_pairs(min_count: int) -> ValueError:
    return ValueError(
        f"no line has two words that reach min_count={min_count}, so there is nothing to learn "
        "from; a line must be a whole sentence or list of tokens, not a single word"
    )
