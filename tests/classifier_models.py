"""Random classifiers, and fastText's model in plain Python to check the kernel against."""

import io
import re

import numpy as np

from fastvec.core.keys import Keys
from fastvec.embed.classifier.fasttext_files import read_fasttext, write_fasttext
from fastvec.embed.classifier.features import Features
from fastvec.embed.classifier.model import ClassifierModel, label_paths

WORDS = [
    "the",
    "</s>",
    "cat",
    "Cat",
    "café",
    "日本",
    "привет",
    "😀",
    "a-word-of-over-16-bytes",
    "x",
]
TEXTS = [
    "the cat",
    "",
    "Cat CAFÉ café cafe\u0301 unseen",
    " \t日本  привет\r😀\vx\fthe ",
    "a-word-of-over-16-bytes a-word-of-over-16-bytez, didn’t it\u00a0x",
    "__label__0 the __label__new cat",
    "the cat </s> привет",
]


def random_model(
    dim=5, n_labels=7, loss="softmax", tokenizer=None, n_buckets=101, kept=None, seed=0, **options
):
    """Return a model of `WORDS`, in which the share `kept` of the buckets has a row."""
    rng = np.random.default_rng(seed)
    buckets = None
    if kept is not None:
        buckets = np.flatnonzero(rng.random(n_buckets) < kept).astype(np.int32)
    counts = np.arange(len(WORDS), 0, -1)
    features = Features(
        tokenizer, Keys.of(WORDS), counts, n_buckets=n_buckets, buckets=buckets, **options
    )
    return ClassifierModel(
        features,
        inputs=rng.standard_normal((features.n_rows, dim), np.float32),
        outputs=rng.standard_normal((n_labels, dim), np.float32),
        loss=loss,
        labels=tuple(map(str, range(n_labels))),
        label_counts=np.sort(rng.integers(1, 9, n_labels))[::-1].copy(),
    )


def fasttext_bytes(model):
    write_fasttext(model, file := io.BytesIO())
    return file.getvalue()


def from_fasttext_bytes(data, **options):
    return read_fasttext(np.frombuffer(data, np.uint8), **options)


def fnv(data):
    value = 2166136261
    for byte in data:
        value = (value ^ (byte | 0xFFFFFF00 * (byte > 127))) * 16777619 % 2**32
    return value


def reference_words(features, text):
    """Return the words of a text, with the end token."""
    if features.tokenizer is not None:
        return [*features.tokenizer.tokenize(text), "</s>"]
    tokens = re.findall("[^ \t\n\v\f\r\0]+", text) if isinstance(text, str) else text
    words = [token for token in tokens if token and not token.startswith("__label__")] + ["</s>"]
    return words[: words.index("</s>") + 1]


def reference_mean(model, text):
    features = model.features
    words = reference_words(features, text)
    row_of_word = {word: row for row, word in enumerate(features.words)}
    rows = [row_of_word[word] for word in words if word in row_of_word]
    hashes = []
    shortest, longest = features.subwords or (1, 0)
    for marked in (f"<{word}>" for word in words if word != "</s>"):
        for n in range(shortest, longest + 1):
            starts = range(1, len(marked) - 1) if n == 1 else range(len(marked) - n + 1)
            hashes += [fnv(marked[i : i + n].encode()) for i in starts]
    signed = [(fnv(word.encode()) + 2**31) % 2**32 - 2**31 for word in words]
    for start, value in enumerate(signed):
        for following in signed[start + 1 : start + features.word_ngrams]:
            value = (value * 116049371 + following) % 2**64
            hashes.append(value)
    kept = range(features.n_buckets) if features.buckets is None else features.buckets.tolist()
    row_of_bucket = {bucket: len(features.words) + i for i, bucket in enumerate(kept)}
    found = [row_of_bucket.get(value % features.n_buckets) for value in hashes]
    rows += [row for row in found if row is not None]
    n_terms = len(rows) + (0 if features.is_pruned else found.count(None))
    return np.asarray(model.inputs)[rows].sum(axis=0, dtype=np.float64) / max(n_terms, 1)


def reference_probabilities(model, text):
    logits = np.asarray(model.outputs) @ reference_mean(model, text)
    if model.loss == "softmax":
        return np.exp(logits - np.logaddexp.reduce(logits))
    sigmoids = 1 / (1 + np.exp(-logits))
    if model.loss == "one-vs-all":
        return sigmoids
    offsets, steps = label_paths(model.label_counts)
    factors = np.where(steps & 1, sigmoids[steps >> 1], 1 - sigmoids[steps >> 1])
    return np.multiply.reduceat(factors, offsets[:-1])
