"""One call of Doc2Vec's `fit`, from a corpus to the trained rows of its words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, padded_rows
from fastvec.core.progress import Progress
from fastvec.core.threads import count_threads
from fastvec.embed.checkpoint import RunOptions, TrainingRun
from fastvec.embed.doc2vec.defaults import inference_settings
from fastvec.embed.doc2vec.examples import DocumentExamples, DocumentSampling
from fastvec.embed.doc2vec.inference import Inference
from fastvec.embed.sgd.engine import HogwildEngine, LocalEngine, choose_local_engine
from fastvec.embed.sgd.epochs import train_epochs
from fastvec.embed.sgd.hogwild import count_hogwild_threads
from fastvec.embed.sgd.schedule import Schedule
from fastvec.embed.sgd.training_setup import TrainingSetup, estimate_example_cost
from fastvec.embed.trainer import fill_uniform, wrap_word_rows
from fastvec.embed.word2vec.windows import WindowExamples
from fastvec.text.corpus.corpus import Corpus
from fastvec.vectors.vectors import Vectors

# A segment is spread over the whole text, so it can be long enough for prefetching to pay.
MIN_SEGMENTS = 64
SEGMENT_EXAMPLES = 4096
JOB_SPLIT = 8  # An epoch is quick, so jobs must be short for threads to end it together.
START_SCALE = 3  # A smaller start is slow to leave zero, and a much larger one stays as noise.


class Doc2VecOptions(NamedTuple):
    """The options that training reads, with a value in place of each "auto"."""

    dim: int
    architecture: str
    train_words: bool
    window: int
    negatives: int
    noise_exponent: float
    subsample: float
    epochs: int
    learning_rate: float
    progress: Progress


def fit_doc2vec(
    options: Doc2VecOptions, run_options: RunOptions, corpus: Corpus, n_words: int
) -> tuple[Inference, list[float]]:
    """Train on a corpus's commonest words. Return what infers vectors, and each epoch's loss."""
    dim, counts = options.dim, corpus.counts[:n_words]
    is_dm = options.architecture == "dm"
    words = WindowExamples.from_counts(
        counts, counts, window=options.window, cbow=True, subsample=options.subsample
    )
    window = options.window if is_dm or options.train_words else 0
    examples = DocumentExamples(words, corpus._offsets, window, averages_inputs=is_dm)
    n_inputs = n_words + examples.n_documents
    n_bytes = 8 * (n_inputs + n_words) * (dim + 16)
    check_fits_memory(n_bytes, "the vectors", "lower dim, or fit a sample and transform the rest")
    objective = DocumentSampling(
        counts,
        options.negatives,
        options.noise_exponent,
        examples,
        options.epochs,
        options.learning_rate,
    )
    run = TrainingRun(run_options, text_arrays=_text_fingerprint(corpus), start_arrays=[])

    inputs = padded_rows(n_inputs, dim + 1)
    outputs = padded_rows(n_words, dim + 1)
    rng = np.random.default_rng(run.seed)
    # Words start at zero, so that a rare word's vector holds no noise that training left there.
    fill_uniform(inputs[n_words:], dim, rng, START_SCALE)
    inputs[0 if window else n_words :, dim] = 1
    outputs[:, dim] = objective.starting_biases()
    matrices = {"inputs": inputs, "outputs": outputs}
    run.restore(matrices)

    def word_vectors() -> Vectors:
        return wrap_word_rows(corpus, (inputs if window else outputs)[:n_words, :dim].copy())

    n_tokens = len(corpus.ids)
    example_cost = JOB_SPLIT * estimate_example_cost(examples, objective, dim + 1)
    schedule = Schedule(
        n_tokens=n_tokens,
        epochs=options.epochs,
        token_cost=examples.examples_per_word * example_cost,
        learning_rate=options.learning_rate,
        seed=run.seed,
        min_segments=max(MIN_SEGMENTS, n_tokens * examples.examples_per_word // SEGMENT_EXAMPLES),
    )
    setup = TrainingSetup(examples, objective, schedule, dim + 1, np.zeros(n_inputs, bool))
    engine = _choose_engine(setup, examples, corpus.ids, matrices, run_options)
    train_epochs(
        engine,
        schedule,
        run,
        matrices=matrices,
        current_vectors=word_vectors,
        progress=options.progress,
    )
    inference = Inference(
        word_vectors(),
        inference_settings(objective, options.subsample, seed=int(rng.integers(2**53))),
        outputs=outputs[:, :dim].copy() if window else None,
        biases=outputs[:, dim].copy(),
    )
    return inference, run.losses


def _choose_engine(
    setup: TrainingSetup,
    examples: DocumentExamples,
    tokens: NDArray[np.int32],
    matrices: dict[str, NDArray[np.float32]],
    run_options: RunOptions,
) -> LocalEngine:
    """Choose as `choose_local_engine` does. Only the words' rows bound the racing threads."""
    n_threads = count_threads(run_options.n_jobs)
    inputs, outputs = matrices["inputs"], matrices["outputs"]
    if run_options.is_seeded:
        return choose_local_engine(
            setup, tokens, inputs, outputs, n_threads=n_threads, reproducible=True
        )
    n_threads = count_hogwild_threads(setup._replace(examples=examples.words), n_threads)
    return HogwildEngine(setup, tokens, inputs, outputs, n_threads)


def _text_fingerprint(corpus: Corpus) -> Iterator[np.ndarray]:
    """Yield the arrays by which a checkpoint recognises this text."""
    yield from (corpus.keys.text, corpus.ids, corpus._offsets)
