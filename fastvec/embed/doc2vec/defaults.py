"""What `Doc2Vec` chooses for the options that are "auto", and how its models infer vectors.

The constants were chosen on the newsgroups, the banking questions, parts of both, and the reviews.
"""

import numpy as np

from fastvec.core.state import State
from fastvec.embed.doc2vec.examples import DocumentSampling
from fastvec.embed.doc2vec.inference import InferenceSettings
from fastvec.text.corpus.corpus import Corpus

MIN_COUNTS = [1, 2, 5]
MIN_COUNT_SIZES = [20_000, 10_000_000]  # tokens, from which on the next of those holds
# The epochs are interpolated between texts of so many tokens, on a logarithmic scale.
SIZES = [3e4, 3e6, 1e8]
EPOCHS = [60, 12, 5]
# A document starts from nothing, so short ones get more epochs: enough to predict so many words.
MIN_DOCUMENT_STEPS = 200
MAX_SHORT_DOCUMENT_EPOCHS = 30
MIN_SUBSAMPLE = 1e-4
SUBSAMPLE_FACTOR = 1.5  # Only a word with four times the mean count or more is thinned out.

# Inference stops long before it has converged, which gives better vectors than the optimum. A text
# gets as many examples as a document had in training, within these bounds, but at least one pass.
MIN_INFERENCE_EXAMPLES, MAX_INFERENCE_EXAMPLES = 100, 300
MAX_INFERENCE_EPOCHS = 1000
NEGATIVES_PER_DRAW = 2.5  # Fewer negative samples, each of which weighs more, do as well.
NO_MAX_SCORE = 1e30  # A file cannot hold infinity.
FIRST_RATE, LAST_RATE = 0.06, 0.008


def choose_min_count(corpus: Corpus) -> int:
    return MIN_COUNTS[np.searchsorted(MIN_COUNT_SIZES, corpus.n_tokens, side="right")]


def choose_options(corpus: Corpus, n_words: int) -> State:
    """Return a value for each option that may be "auto", for a corpus's `n_words` commonest."""
    by_size = np.exp(np.interp(np.log(corpus.n_tokens), np.log(SIZES), np.log(EPOCHS)))
    mean_length = corpus.n_tokens / (corpus.n_documents - len(corpus._empty_documents))
    by_length = min(MIN_DOCUMENT_STEPS / mean_length, MAX_SHORT_DOCUMENT_EPOCHS)
    subsample = min(1, max(MIN_SUBSAMPLE, SUBSAMPLE_FACTOR / n_words))
    return {
        "min_count": choose_min_count(corpus),
        "subsample": float(f"{subsample:.2g}"),
        "epochs": round(max(by_size, by_length)),
    }


def inference_settings(loss: DocumentSampling, subsample: float, seed: int) -> InferenceSettings:
    """Return the settings for a model that has been trained with this loss."""
    examples = loss.examples
    n_trained = loss.epochs * examples.mean_length
    n_examples = round(min(max(n_trained, MIN_INFERENCE_EXAMPLES), MAX_INFERENCE_EXAMPLES))
    return InferenceSettings(
        window=int(examples.window) if examples.averages_inputs else 0,
        shrinks_windows=True,
        sums_inputs=False,
        negatives=int(loss.negatives),
        noise_exponent=float(loss.noise_exponent),
        subsample=float(subsample),
        epochs=MAX_INFERENCE_EPOCHS,
        max_examples=n_examples,
        max_draws=float(n_examples * loss.negatives / NEGATIVES_PER_DRAW),
        first_rate=FIRST_RATE,
        last_rate=LAST_RATE,
        full_rate_examples=MAX_INFERENCE_EXAMPLES,
        weight_decay=float(loss.document_decay),
        max_score=NO_MAX_SCORE,
        seed=seed,
    )
