"""Between finished word vectors and fastText's rows, of which a word is the mean."""

from functools import partial

import numpy as np

from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, map_threads
from fastvec.io.formats import fasttext
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import PathLike
from fastvec.vectors.storage import VectorTable, check_finite
from fastvec.vectors.subwords import transformed
from fastvec.vectors.subwords.subwords import Subwords


def save_fasttext(
    table: VectorTable,
    path: PathLike,
    outputs: np.ndarray | None = None,
    settings: fasttext.TrainingSettings | None = None,
) -> None:
    """Write a `.bin`. Each word gets the own row that makes fastText compose its vector."""
    table.keys().check()
    subwords = transformed.as_plain_subwords(table._subwords, table.keys())
    if table._subwords and not subwords:
        transformed.warn_of_lost_words("fastText cannot transform a mean of n-grams in this way")
    # An unseen word that was given a vector of its own can keep that only as a stored word.
    if named := [
        word for word in transformed.overridden_words(table._subwords) if word not in table
    ]:
        table = table.extend(named, table[named])
    keys = table.keys().as_strings()
    if not len(keys):
        raise ValueError("fastText cannot open a model without words")
    if not keys.text[: keys.offsets[-1]].all():
        key = next(key for key in keys if "\0" in str(key))
        raise ValueError(f"fastText ends a key at a zero byte, so {key!r} cannot be saved")
    hashing, blocks = subwords.hashing if subwords else (0, 0, 0), row_blocks(len(keys), table.dim)

    def own_rows(rows: slice) -> np.ndarray:
        own = table._values[rows].astype(np.float32)
        if subwords:
            means, n_ngrams = _ngram_means(subwords, keys, rows, False)
            own += n_ngrams * (own - means)
        return own

    def ngram_rows(buckets: slice) -> np.ndarray:
        assert subwords
        return subwords.bucket_rows(np.arange(buckets.start, buckets.stop, dtype=np.int32))

    jobs = [partial(own_rows, rows) for rows in blocks]
    jobs += [partial(ngram_rows, buckets) for buckets in row_blocks(hashing[2], table.dim)]
    zeros = np.broadcast_to(np.float32(0), table._values.shape)
    counts = np.ones(len(keys), np.int64) if table.counts is None else table.counts.clip(1)
    layout = table.dim, hashing, settings or fasttext.TrainingSettings()
    threads = [None] * count_threads(-1)
    with atomic_output(path) as file, map_threads(lambda _, job: job(), jobs, threads) as inputs:
        output_blocks = ((zeros if outputs is None else outputs)[rows] for rows in blocks)
        fasttext.write(file, keys, counts, *layout, inputs, output_blocks)


def compose_fasttext(model: fasttext.FastTextModel) -> tuple[np.ndarray, Subwords | None]:
    """Return the finished word vectors: the mean of a word's own row and its n-grams'."""
    size = model.word_rows.nbytes + model.ngram_rows.nbytes
    check_fits_memory(size, "this fastText model", "load its .vec file, which has no n-grams")
    keys, dim = model.keys, model.word_rows.shape[1]
    matrix, subwords = np.empty((len(keys), dim), np.float32), None
    if n_buckets := len(model.ngram_rows):
        ngram_rows = np.empty((n_buckets, dim), np.float32)
        subwords = Subwords(model.shortest, model.longest, n_buckets, ngram_rows)
        for rows in row_blocks(n_buckets, dim):  # in pieces, so that Ctrl-C is prompt
            ngram_rows[rows] = model.ngram_rows[rows]
            if not np.isfinite(ngram_rows[rows]).all():
                raise ValueError("its n-gram rows hold NaN or infinity")
    for rows in row_blocks(len(keys), dim, 1 << 21):
        matrix[rows] = model.word_rows[rows]
        if subwords:
            means, n_ngrams = _ngram_means(subwords, keys, rows, model.line_end_has_ngrams)
            with np.errstate(over="ignore", invalid="ignore"):  # check_finite names the key
                matrix[rows] += n_ngrams * means
                matrix[rows] /= 1 + n_ngrams
    check_finite(keys, matrix)
    return matrix, subwords


def _ngram_means(
    subwords: Subwords, keys: Keys, rows: slice, line_end_has_ngrams: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each key's n-grams, and as a column how many fastText counts."""
    means, n_ngrams = subwords.means(keys.text, keys.offsets[rows.start : rows.stop + 1])
    if not line_end_has_ngrams:
        n_ngrams[np.arange(rows.start, rows.stop) == keys.find(["</s>"])[0]] = 0
    return means, n_ngrams.astype(np.float32)[:, None]
