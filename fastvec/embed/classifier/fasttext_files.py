"""Classifiers in fastText's `.bin` and `.ftz` files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import aligned_zeros, check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.embed.classifier.features import LABEL_PREFIX, Features
from fastvec.embed.classifier.model import ClassifierModel
from fastvec.io.formats import fasttext
from fastvec.io.formats.quantized_rows import QuantizedRows, Rows

LOSS_NUMBERS = {"hierarchical": 1, "softmax": 3, "one-vs-all": 4}
# A model that was trained with negative sampling, which is 2, predicts as one-vs-all does.
LOSS_NAMES = {number: name for name, number in LOSS_NUMBERS.items()} | {2: "one-vs-all"}
FIRST_VERSION = 11  # The oldest files have no version, and fastText no longer opens them.
SPACES = np.frombuffer(b" \t\n\v\f\r\0", np.uint8)  # at which fastText ends a word
AS_FV = "save it as .fv"


def read_fasttext(data: NDArray[np.uint8], label_prefix: str = LABEL_PREFIX) -> ClassifierModel:
    """Parse the bytes of a supervised `.bin` or `.ftz` file, such as `FileBuffer.read` gives.

    A file does not store its prefix, so labels stay whole unless all start with `label_prefix`.
    The model holds copies of the bytes. Raises `ValueError`, without the file's name.
    """
    stored = fasttext.read(data, limit=None)
    words, counts, labels, label_counts, kept_buckets = stored.dictionary
    settings = stored.settings
    if settings.model != fasttext.SUPERVISED:
        raise ValueError(
            "it holds fastText's word vectors, and no classifier; open it with fv.load"
        )
    if stored.version < FIRST_VERSION:
        raise ValueError(
            "it is a classifier in a layout before version 11, which fastText no longer opens; "
            "fv.load gives its word vectors"
        )
    if settings.loss not in LOSS_NAMES or not labels or label_counts is None:
        raise ValueError("the header of this fastText model is damaged")
    if len(words.repeats):
        raise ValueError(f"it repeats the word {words[words.repeats[0]]!r:.80}")
    shortest = max(stored.shortest, 1)
    features = Features(
        tokenizer=None,
        words=words,
        word_counts=counts,
        word_ngrams=max(settings.word_ngrams, 1) if stored.n_buckets else 1,
        subwords=(shortest, stored.longest) if shortest <= stored.longest else None,
        n_buckets=stored.n_buckets,
        buckets=kept_buckets,
        is_pruned=kept_buckets is not None,
    )
    features.check()
    names = list(map(str, labels))
    if not all(name.startswith(label_prefix) for name in names):
        label_prefix = ""
    outputs = _copy_rows(fasttext.read_outputs(data, stored))
    model = ClassifierModel(
        features=features,
        inputs=_copy_rows(stored.inputs),
        outputs=outputs,
        loss=LOSS_NAMES[settings.loss],
        labels=tuple(name.removeprefix(label_prefix) for name in names),
        label_counts=label_counts,
        label_prefix=label_prefix,
        rounds_like_fasttext=True,
    )
    model.check()
    return model


def _copy_rows(rows: Rows) -> Rows:
    """Copy and check a matrix that lies in a file, unaligned. A quantised one is a copy already."""
    if isinstance(rows, QuantizedRows):
        return rows
    check_fits_memory(rows.nbytes, "this fastText model", "quantise it on a larger machine")
    copy = aligned_zeros(rows.shape, np.float32)

    def copy_block(block: slice) -> None:
        copy[block].view(np.uint8)[:] = rows[block].view(np.uint8)
        if not np.isfinite(copy[block]).all():
            raise ValueError("its weights hold NaN or infinity")

    run_threads(copy_block, row_blocks(*rows.shape), count_threads(-1))
    return copy


def write_fasttext(model: ClassifierModel, file: IO[bytes]) -> None:
    """Write a `.bin` file, or a `.ftz` file if the model is quantised.

    What fastText cannot express raises `ValueError` before anything is written.
    """
    features = model.features
    labels = model.prefixed_labels()
    _check_tokenizer(features)
    _check_dictionary(features.words, labels)
    kept_buckets = features.buckets if features.is_pruned else None
    inputs: Iterator[np.ndarray] | QuantizedRows
    outputs: list[np.ndarray] | QuantizedRows = [np.asarray(model.outputs)]
    if isinstance(model.inputs, QuantizedRows):
        inputs = _all_quantized_rows(features, model.inputs)
        if isinstance(model.outputs, QuantizedRows):
            outputs = model.outputs
    elif kept_buckets is not None:
        raise ValueError(f"fastText opens a pruned model only if it is quantised; {AS_FV}")
    else:
        inputs = _all_row_blocks(features, model.inputs)
    fasttext.write(
        file,
        fasttext.Dictionary(
            features.words, features.word_counts, labels, model.label_counts, kept_buckets
        ),
        model.dim,
        hashing=(*(features.subwords or (0, 0)), features.n_buckets),
        settings=fasttext.TrainingSettings(
            min_count=1,
            loss=LOSS_NUMBERS[model.loss],
            model=fasttext.SUPERVISED,
            word_ngrams=features.word_ngrams,
        ),
        inputs=inputs,
        outputs=outputs,
    )


def _check_tokenizer(features: Features) -> None:
    """Raise unless a model reads text by fastText's rule."""
    tokenizer = features.tokenizer
    if tokenizer is None:
        return
    name = tokenizer.splitter.name
    options = {
        f"tokenizer={name!r}" if name else "this tokenizer": name != "whitespace",
        "lowercase=True": tokenizer.lowercase,
        "stop words": tokenizer.stop_words,
        "phrases": tokenizer.phrases,
    }
    used = " or ".join(option for option, is_used in options.items() if is_used)
    raise ValueError(
        "fastText splits at ASCII white space and changes no word, so it cannot express "
        f"{used or 'Unicode normalisation'}; {AS_FV}, or fit it with tokenizer='whitespace' and "
        "lowercase=False"
    )


def _check_dictionary(words: Keys, labels: Keys) -> None:
    """Raise unless fastText could read these words and labels, and tell the two apart."""
    words.check()
    for kind, keys in ("word", words), ("label", labels):
        spaces = np.flatnonzero(np.isin(keys.text[: keys.offsets[-1]], SPACES))
        if len(spaces):
            key = keys[int(np.searchsorted(keys.offsets, spaces[0], "right")) - 1]
            raise ValueError(
                f"fastText ends a {kind} at white space or a zero byte, so it cannot express the "
                f"{kind} {key!r:.80}; {AS_FV}"
            )
    for label, row in zip(labels, words.find(labels), strict=True):
        if not label or (row >= 0 and words[row] == label):
            raise ValueError(
                f"fastText cannot express the label {label!r:.80}, which is empty or also a word; "
                "choose another label_prefix"
            )


def _row_numbers(features: Features) -> NDArray[np.int64]:
    """Return the place that each input row has among the rows of all words and buckets."""
    n_words = len(features.words)
    if features.buckets is None:
        return np.arange(features.n_rows)
    buckets = features.buckets.astype(np.int64)
    if (np.diff(buckets, prepend=-1, append=features.n_buckets) <= 0).any():
        raise ValueError("the list of buckets is damaged")
    return np.append(np.arange(n_words), n_words + buckets)


def _all_row_blocks(features: Features, inputs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the input rows in blocks, with zeros for the buckets that have none."""
    numbers = _row_numbers(features)
    for rows in row_blocks(len(features.words) + features.n_buckets, inputs.shape[1]):
        block = np.zeros((rows.stop - rows.start, inputs.shape[1]), np.float32)
        start, stop = np.searchsorted(numbers, [rows.start, rows.stop])
        block[numbers[start:stop] - rows.start] = inputs[start:stop]
        yield block


def _all_quantized_rows(features: Features, inputs: QuantizedRows) -> QuantizedRows:
    """Return the rows that a file holds: unless it is pruned, with codes of zero for any absent."""
    is_whole = features.buckets is None or features.is_pruned
    n_rows = len(inputs) if is_whole else len(features.words) + features.n_buckets
    n_codes = n_rows * inputs.codes.shape[1]
    if n_codes > fasttext.MAX_INT32:
        raise ValueError(f"fastText cannot number {n_codes:,} codes; prune the model, or {AS_FV}")
    numbers = _row_numbers(features)
    if is_whole:
        return inputs
    if inputs.centroids[:, 0].any():
        raise ValueError(f"its quantiser has no code for the buckets that lack a row; {AS_FV}")

    def spread(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        all_codes = np.zeros((n_rows, *codes.shape[1:]), np.uint8)
        all_codes[numbers] = codes
        return all_codes

    norm_codes = None if inputs.norm_codes is None else spread(inputs.norm_codes)
    return replace(inputs, codes=spread(inputs.codes), norm_codes=norm_codes)
