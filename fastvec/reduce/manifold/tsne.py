"""t-SNE (van der Maaten and Hinton 2008) and SNE (Hinton and Roweis 2002)."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.special
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

from fastvec.base import schema
from fastvec.base.inputs import check_rows
from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.random import Seed, make_generator
from fastvec.core.state import State
from fastvec.core.threads import blas_threads, count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.svd import principal_scores
from fastvec.reduce.manifold.affinities import Space, conditional, count_neighbors, joint
from fastvec.reduce.manifold.optimizer import START_SIZE, Optimizer

Callback = Callable[[int, float, NDArray[np.float32]], object]

CALLBACK_EVERY = 50
RECENTRE_EVERY = 10
MAX_EARLY_STEPS = 250
MAX_EXACT = {1: 3000, 2: 11_000, 3: 25_000}  # points, by axes: past that, the grid is faster
BYTES_PER_EDGE = 32
NEW_PERPLEXITY = 5  # a new point has no later steps to sort out far neighbours
NEW_STEPS = 100
NEW_RATE = 0.1
ALLOWED_RISE = 0.02  # of the loss, in nats; data without structure ends about where it began
METHODS = ["exact", "grid", "gaussian"]
INPUT_DTYPES = np.float64, np.float32, np.uint8


class TSNE(SklearnTransformer):
    """Maps points to one, two or three dimensions so that neighbours stay neighbours.

    A `random_state` gives the same map on any number of threads.

    Parameters:
        perplexity: about how many neighbours each point has.
        early_exaggeration: multiplies attraction in the first third of the steps, or 250.
            "auto" is 12, and down to 4 for small inputs.
        learning_rate: in scikit-learn's units; "auto" is `n / (4 * exaggeration)` at each step.
        metric: "euclidean", "cosine" or "precomputed". That takes a matrix of distances, or a
            sparse graph that stores those of each point's neighbours.
        init: "pca", "random" or an array. Precomputed distances have no PCA, and start at random.
        method: "exact" or "grid" repulsion; "auto" picks the faster.
        callback: gets `(step, kl_divergence, embedding)` every 50 steps; True stops the run.

    Attributes:
        embedding_: the map.
        kl_divergence_: its loss.
    """

    _stored: ClassVar = {
        "embedding_": schema.floats(None, None),
        "kl_divergence_": schema.plain(float),
        "n_iter_": schema.plain(int),
        "method_": schema.plain(str),
        "_new_perplexity": schema.plain(float),
    }
    embedding_: np.ndarray

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int = 750,
        metric: str = "euclidean",
        init: str | ArrayLike = "pca",
        method: str = "auto",
        callback: Callback | None = None,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        progress: Progress = "auto",
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.metric = metric
        self.init = init
        self.method = method
        self.callback = callback
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: object = None) -> "TSNE":
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: object = None) -> np.ndarray:
        with self._fitting():
            return self._fit(X)

    def transform(self, X: Any) -> np.ndarray:
        """Place new points in the finished map, each on its own.

        With a precomputed metric, `X` holds their distances to the training points.
        """
        X = check_rows(self, X, reset=False, dtypes=INPUT_DTYPES)
        n_threads, n = count_threads(self.n_jobs), len(self.embedding_)
        found = self._space.new_neighbors(X, self._new_perplexity, n_threads)
        start = self.embedding_[found.rows[:, 0]]
        affinities = conditional(found, self._new_perplexity, n, n_threads)
        layout = Optimizer(affinities, start, self.method_, n_threads, fixed=self.embedding_)
        for _ in range(NEW_STEPS):
            layout.step(NEW_RATE)
        return layout.embedding().astype(_result_type(X), copy=False)

    def _fit(self, data: Any) -> np.ndarray:
        data = check_rows(self, data, reset=True, min_rows=2, dtypes=INPUT_DTYPES)
        n, n_threads = data.shape[0], count_threads(self.n_jobs)
        if self.perplexity >= n:
            raise ValueError(f"perplexity is {self.perplexity:g}, but must be below the {n} points")
        k, method = count_neighbors(self.perplexity, n - 1), self._choose_method(n)
        check_fits_memory(
            n * k * BYTES_PER_EDGE, "the affinities", "lower perplexity, or map a sample"
        )
        rng = make_generator(self.random_state)
        with (
            blas_threads(1),
            progress_bar(self.progress, self._kind, self.max_iter, "steps") as bar,
        ):
            space = Space.of(data, self.metric)
            start = self._start(space, n, rng)
            space, order, found = space.own_neighbors(data, self.perplexity, n_threads, rng)
            affinities = conditional(found, self.perplexity, n, n_threads)
            # SNE's loss is over the conditionals, and t-SNE's over their symmetric mean.
            entropy = _entropy(affinities.values) if method == "gaussian" else None
            affinities = joint(affinities)
            del found
            entropy = (_entropy(affinities.values) if entropy is None else entropy) / n
            layout, places = (
                Optimizer(affinities, start[order], method, n_threads),
                np.argsort(order),
            )
            first_loss = layout.gradient(with_loss=True)[1] - entropy
            n_steps = self._optimise(layout, entropy, places, bar)
            loss = layout.gradient(with_loss=True)[1] - entropy
        # Exaggeration undoes part of a good start on purpose, and so does a run stopped within it.
        # Such a start may lose half of its lead over a map with all points in one place.
        collapsed_loss = np.log(n - 1) - entropy
        worst = max(first_loss, (first_loss + collapsed_loss) / 2) + ALLOWED_RISE
        if not np.isfinite(loss) or (loss > worst and n_steps == self.max_iter):
            raise ValueError(
                f"the map diverged with learning_rate={self.learning_rate}: its loss rose from "
                f"{first_loss:.3g} to {loss:.3g}; lower learning_rate, or raise max_iter"
            )
        self.embedding_ = layout.embedding()[places].astype(_result_type(data), copy=False)
        self.kl_divergence_, self.n_iter_, self.method_ = max(float(loss), 0.0), n_steps, method
        self._space, self._new_perplexity = space, min(self.perplexity, NEW_PERPLEXITY)
        return self.embedding_.copy()

    def _optimise(self, layout: Optimizer, entropy: float, places: np.ndarray, bar: Any) -> int:
        n_early, early = min(MAX_EARLY_STEPS, self.max_iter // 3), self._exaggeration(layout.n)
        for step in range(1, self.max_iter + 1):
            exaggeration = early if step <= n_early else 1
            layout.step(self._rate(layout.n, exaggeration), exaggeration)
            if step % RECENTRE_EVERY == 0:
                layout.recentre()
            bar.update(1)
            if self.callback and step % CALLBACK_EVERY == 0:
                loss = float(layout.gradient(with_loss=True)[1] - entropy)
                if self.callback(step, loss, layout.embedding()[places]):
                    break
        return step

    def _check_options(self) -> None:
        check_integer("n_components", self.n_components, 1, 3)
        check_integer("max_iter", self.max_iter, 1)
        check_number("perplexity", self.perplexity, low=1)
        check_choice("metric", self.metric, ["euclidean", "cosine", "precomputed"])
        if self.early_exaggeration != "auto":
            check_number("early_exaggeration", self.early_exaggeration, low=1, high=1e6)
        if self.learning_rate != "auto":
            check_number("learning_rate", self.learning_rate, above=0, high=1e12)
        if isinstance(self.init, str):
            check_choice("init", self.init, ["pca", "random"])

    def _choose_method(self, n: int) -> str:
        check_choice("method", self.method, ["auto", "exact", "grid"])
        if self.method == "auto":
            return "exact" if n <= MAX_EXACT[self.n_components] else "grid"
        return self.method

    def _exaggeration(self, n: int) -> float:
        if self.early_exaggeration == "auto":
            return float(np.clip(n / (4 * self.perplexity), 4, 12))
        return float(self.early_exaggeration)

    def _rate(self, n: int, exaggeration: float) -> float:
        return (
            1 / exaggeration if self.learning_rate == "auto" else 4 * float(self.learning_rate) / n
        )

    def _start(self, space: Space, n: int, rng: np.random.Generator) -> np.ndarray:
        shape = n, self.n_components
        if not isinstance(self.init, str):
            start = check_array(self.init, dtype=np.float32, input_name="init")
            if start.shape != shape:
                raise ValueError(f"init must have shape {shape}; got {start.shape}")
            return start
        noise = rng.standard_normal(shape)
        if self.init == "random" or space.points is None:
            return START_SIZE * noise
        scores = principal_scores(space.points, self.n_components, rng)
        # A little noise parts twins, and fills any axis that the data lacks.
        return START_SIZE * (scores / (scores[:, 0].std() or 1) + 0.01 * noise)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        return tags

    def _state(self) -> State:
        return {**super()._state(), "space": self._space.state()}

    @classmethod
    def _from_state(cls, state: State) -> "TSNE":
        model = super()._from_state(state)
        model._space = Space.from_state(state["space"])
        points = model._space.points
        if points is not None and points.shape[1] - model.n_features_in_ not in (0, 1):
            raise ValueError("its points do not fit its features")  # cosine adds a column
        n = model.n_features_in_ if points is None else points.shape[0]
        check_number("its perplexity", model._new_perplexity, low=1, high=NEW_PERPLEXITY)
        check_integer("its number of axes", model.embedding_.shape[1], 1, 3)
        is_bounded = np.abs(model.embedding_).max(initial=0) < 1e18  # squares fit in float32
        if not (0 < len(model.embedding_) == n and is_bounded and model.method_ in METHODS):
            raise ValueError("its map is damaged")
        return model


class SNE(TSNE):
    """Classic SNE, with Gaussian similarities in the map too, so that clusters crowd together.

    It takes `TSNE`'s options. Forces are always exact, so time grows with the square of the
    points, and "auto" means no exaggeration. `kl_divergence_` is the mean over the points.
    """

    def _choose_method(self, n: int) -> str:
        check_choice("method", self.method, ["auto", "exact"])
        return "gaussian"

    def _exaggeration(self, n: int) -> float:
        return 1.0 if self.early_exaggeration == "auto" else float(self.early_exaggeration)

    def _rate(self, n: int, exaggeration: float) -> float:
        # Gaussian springs do not weaken as they stretch, so steps must be shorter.
        return super()._rate(n, exaggeration) / (4 if self.learning_rate == "auto" else 1)


def _entropy(values: np.ndarray) -> float:
    return sum(
        scipy.special.entr(values[part]).sum(dtype=float) for part in row_blocks(len(values), 1)
    )


def _result_type(data: Any) -> type:
    return np.float64 if data.dtype == np.float64 else np.float32
