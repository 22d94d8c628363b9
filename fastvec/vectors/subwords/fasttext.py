"""Converts between word vectors and the input rows of a fastText model.

In fastText, a word's vector is the mean of a row of its own and the rows of its n-grams. fastvec
stores that mean, so that a look-up needs no arithmetic.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, map_threads
from fastvec.io.formats import fasttext
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import PathOrFile
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.subwords import transformed
from fastvec.vectors.subwords.subwords import FASTTEXT_RULES, NgramRules, Subwords
from fastvec.vectors.validation import check_finite

LINE_END = "</s>"  # fastText's word for the end of a line


def save_fasttext(
    vectors: VectorMapping,
    path: PathOrFile,
    outputs: np.ndarray | None = None,
    settings: fasttext.TrainingSettings | None = None,
) -> None:
    """Write a `.bin` from which fastText composes these vectors.

    `outputs` is the model's output matrix; zeros are written without one.
    """
    vectors.keys().check()
    subwords = transformed.as_plain_subwords(vectors._subwords, vectors.keys())
    if vectors._subwords and not subwords:
        transformed.warn_subwords_not_saved(
            "fastText cannot transform a mean of n-grams in this way"
        )
    elif subwords and subwords.rules != FASTTEXT_RULES:
        transformed.warn_subwords_not_saved(
            "a .bin file lacks old gensim's rules for n-grams, and those of a pruned .ftz file"
        )
        subwords = None
    # An unseen word that was given a vector of its own can keep that only as a stored word.
    overridden = transformed.overridden_words(vectors._subwords)
    if unstored := [word for word in overridden if word not in vectors]:
        vectors = vectors.extend(unstored, vectors[unstored])
    keys = vectors.keys().as_strings()
    _check_keys(keys)

    # Threads compute the input matrix in blocks: the words' own rows, and then the buckets' rows.
    word_blocks = row_blocks(len(keys), vectors.dim)
    jobs = [partial(_own_rows, vectors, keys, subwords, rows) for rows in word_blocks]
    if subwords:
        bucket_blocks = row_blocks(subwords.n_buckets, vectors.dim)
        jobs += [partial(_bucket_rows, subwords, buckets) for buckets in bucket_blocks]
    if outputs is None:
        outputs = np.broadcast_to(np.float32(0), (len(keys), vectors.dim))
    counts = np.ones(len(keys), np.int64) if vectors.counts is None else vectors.counts.clip(1)
    thread_states = [None] * count_threads(-1)
    with (
        atomic_output(path) as file,
        map_threads(lambda _, job: job(), jobs, thread_states) as input_blocks,
    ):
        fasttext.write(
            file,
            fasttext.Dictionary(keys, counts),
            vectors.dim,
            hashing=subwords.hashing if subwords else (0, 0, 0),
            settings=settings or fasttext.TrainingSettings(),
            inputs=input_blocks,
            outputs=(outputs[rows] for rows in word_blocks),
        )


def _check_keys(keys: Keys) -> None:
    """Raise if fastText could not read these keys."""
    if not len(keys):
        raise ValueError("fastText cannot open a model without words")
    if not keys.text[: keys.offsets[-1]].all():
        key = next(key for key in keys if "\0" in str(key))
        raise ValueError(f"fastText ends a key at a zero byte, so {key!r} cannot be saved")


def _own_rows(
    vectors: VectorMapping, keys: Keys, subwords: Subwords | None, rows: slice
) -> NDArray[np.float32]:
    """Return the own rows of some words, by solving vector = (own + n * n-gram mean) / (1 + n)."""
    matrix = vectors._storage.rows(rows)
    if not subwords:
        return matrix
    means, n_ngrams = _ngram_means(subwords, keys, rows, line_end_has_ngrams=False)
    return matrix + n_ngrams * (matrix - means)


def _bucket_rows(subwords: Subwords, buckets: slice) -> NDArray[np.float32]:
    return subwords.bucket_rows(np.arange(buckets.start, buckets.stop, dtype=np.int32))


def compose_fasttext(model: fasttext.FastTextModel) -> tuple[NDArray[np.float32], Subwords | None]:
    """Return the vectors of a fastText model's words, and a copy of its n-grams if it has any."""
    n_bytes = 4 * (len(model.word_rows) + len(model.ngram_rows)) * model.inputs.shape[1]
    check_fits_memory(n_bytes, "this fastText model", "load its .vec file, which has no n-grams")
    subwords = _copy_subwords(model) if len(model.ngram_rows) else None
    own_rows = np.asarray(model.word_rows)
    matrix = compose_words(model.keys, own_rows, subwords, model.line_end_has_ngrams)
    check_finite(model.keys, matrix)
    return matrix, subwords


def compose_words(
    keys: Keys, own_rows: np.ndarray, subwords: Subwords | None, line_end_has_ngrams: bool
) -> NDArray[np.float32]:
    """Return a new matrix with the mean of each word's own row and its n-grams' rows."""
    matrix = np.empty(own_rows.shape, np.float32)
    for rows in row_blocks(len(matrix), own_rows.shape[1], block_size=1 << 21):
        matrix[rows] = own_rows[rows]
        if subwords:
            means, n_ngrams = _ngram_means(subwords, keys, rows, line_end_has_ngrams)
            with np.errstate(over="ignore", invalid="ignore"):  # `check_finite` names the key.
                matrix[rows] += n_ngrams * means
                matrix[rows] /= 1 + n_ngrams
    return matrix


def _copy_subwords(model: fasttext.FastTextModel) -> Subwords:
    """Copy the n-gram rows out of a model's file, in blocks so that Ctrl-C is prompt."""
    matrix = np.empty(model.ngram_rows.shape, np.float32)
    kept = model.dictionary.kept_buckets
    rules = NgramRules(skips_unused=kept is not None)
    subwords = Subwords(model.shortest, model.longest, model.n_buckets, matrix, kept, rules)
    for rows in row_blocks(len(matrix), subwords.dim):
        matrix[rows] = model.ngram_rows[rows]
        check_finite_ngrams(matrix[rows])
    return subwords


def check_finite_ngrams(matrix: NDArray[np.float32]) -> None:
    if not all(np.isfinite(matrix[rows]).all() for rows in row_blocks(*matrix.shape)):
        raise ValueError("its n-gram rows hold NaN or infinity")


def _ngram_means(
    subwords: Subwords, keys: Keys, rows: slice, line_end_has_ngrams: bool
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the mean n-gram row of some keys, and a column of how many n-grams fastText counts."""
    means, n_ngrams = subwords.ngram_means(keys.text, keys.offsets[rows.start : rows.stop + 1])
    if not line_end_has_ngrams:
        n_ngrams[np.arange(rows.start, rows.stop) == keys.find([LINE_END])[0]] = 0
    return means, n_ngrams.astype(np.float32)[:, None]
