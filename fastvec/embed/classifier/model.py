"""The fitted classifier: the mean of a text's input rows, under a linear layer with no bias."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.classifier import prediction
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.memory import call_aligned
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.validation import MAX_DIM, check_choice, check_integer
from fastvec.embed.classifier.features import LABEL_PREFIX, Features
from fastvec.embed.sgd.huffman import HuffmanTree
from fastvec.io.formats.quantized_rows import QuantizedRows, Rows, transform_rows
from fastvec.text.character_map import map_character
from fastvec.text.splitters import WhitespaceSplitter
from fastvec.text.tokenizer import Tokenizer

LOSSES = "softmax", "hierarchical", "one-vs-all"
# Quantised rows are decoded once if that takes no more memory than this, or than twice their codes.
MAX_DECODED_BYTES = 64 << 20

Text = str | bytes | Sequence[str] | None  # Bytes are UTF-8, a list is of tokens, None is empty.
Texts = Iterable[Text]


def label_paths(label_counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return `(offsets, steps)` for the tree that fastText builds from the counts of the labels.

    Label `i` is reached from the root by `steps[offsets[i]:offsets[i + 1]]`. A step is
    `2 * row + branch`, and branch 1 has the probability `sigmoid(outputs[row] @ mean)`. The root
    has the row `n_labels - 2`, and the last row is unused. Falling counts give the shortest paths.
    """
    offsets, steps = HuffmanTree.from_counts(label_counts, nodes_win_ties=True).paths()
    return offsets, 2 * (len(label_counts) - 2 - (steps >> 1)) + (steps & 1)


def _label_children(label_counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return where the two branches of each row of that tree lead: to a row, or to `~label`."""
    n_labels = len(label_counts)
    children = np.empty((n_labels - 1, 2), np.int32)
    if n_labels > 1:
        tree = HuffmanTree.from_counts(label_counts, nodes_win_ties=True)
        children.flat[tree.word_steps] = ~np.arange(n_labels)
        children.flat[tree.node_steps[1:]] = np.arange(n_labels - 2)[::-1]
    return children[::-1].copy()  # `HuffmanTree` numbers its nodes from the root.


@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """fastText's supervised model. Threads may share it. Its arrays must not change.

    In every method, `n_threads` is read as `n_jobs` is, and only once a batch is large enough.

    Attributes:
        inputs: `features.n_rows` rows of `dim` float32 values, or `QuantizedRows`.
        outputs: a row for each label, in either form. See `label_paths` for the hierarchical loss.
        loss: one of `LOSSES`.
        labels: the labels without their prefix, in the order of the output rows.
        label_counts: how often each label occurred in training.
        label_prefix: what precedes a label in fastText's files.
        rounds_like_fasttext: whether probabilities have the errors of fastText's sigmoid table and
            guarded logarithm. It is set for a model that comes from one of fastText's files.
    """

    features: Features
    inputs: Rows
    outputs: Rows
    loss: str
    labels: tuple[str, ...]
    label_counts: NDArray[np.int64]
    label_prefix: str = LABEL_PREFIX
    rounds_like_fasttext: bool = False

    @property
    def dim(self) -> int:
        return self.inputs.shape[1]

    @property
    def is_quantized(self) -> bool:
        return isinstance(self.inputs, QuantizedRows)

    def probabilities(self, texts: Texts, n_threads: int | None = 1) -> NDArray[np.float32]:
        """Return each label's probability for each text, as `(n_texts, n_labels)`."""
        return self._classifier.probabilities(self._prepare(texts), n_threads)

    def top_k(
        self, texts: Texts, k: int = 1, threshold: float = 0.0, n_threads: int | None = 1
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return the rows of each text's `k` likeliest labels, and their probabilities.

        Both are `(n_texts, min(k, n_labels))`. Places that no label of probability `threshold` or
        more fills hold -1 and 0.
        """
        return self._classifier.top_k(self._prepare(texts), k, threshold, n_threads)

    def sentence_vectors(self, texts: Texts, n_threads: int | None = 1) -> NDArray[np.float32]:
        """Return the mean of each text's input rows, as `(n_texts, dim)`."""
        return self._embedder.means(self._prepare(texts), n_threads)

    def float_rows(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the inputs and the outputs as float32. Only quantised ones are copies."""
        return np.asarray(self.inputs), np.asarray(self.outputs)

    def word_vectors(self) -> NDArray[np.float32]:
        """Return for each of `features.words` the mean of its own row and its subwords' rows."""
        from fastvec.vectors.subwords.fasttext import compose_words
        from fastvec.vectors.subwords.subwords import NgramRules, Subwords

        features = self.features
        own_rows, bucket_rows = np.split(np.asarray(self.inputs), [len(features.words)])
        subwords = None
        if features.subwords is not None and len(bucket_rows):
            rules = NgramRules(skips_unused=features.is_pruned)
            subwords = Subwords(
                *features.subwords, features.n_buckets, bucket_rows, features.buckets, rules
            )
        return compose_words(features.words, own_rows, subwords, line_end_has_ngrams=False)

    def compress(self, max_bytes: int, n_threads: int | None = 1) -> ClassifierModel:
        """Return a pruned and quantised model whose `.fv` and `.ftz` files fit in `max_bytes`.

        Its rows may be rotated and have fewer columns. A model that fits is returned as it is.
        """
        from fastvec.embed.classifier.compression import planning, sizes

        check_integer("max_bytes", max_bytes, 1)
        file_sizes = sizes.FileSizes(self.features, self.labels, self.label_prefix)
        if file_sizes.of_model(self.state(), self.inputs, self.outputs) <= max_bytes:
            return self
        layers = planning.Layers(self.features, self.inputs, self.outputs)
        n_threads = count_threads(n_threads)
        layers = planning.compress(layers, self.loss, file_sizes, max_bytes, n_threads)
        return replace(self, **layers._asdict())

    def quantize(
        self,
        cutoff: int = 0,
        dsub: int = 2,
        qnorm: bool = False,
        qout: bool = False,
        n_threads: int | None = 1,
    ) -> ClassifierModel:
        """Return a model of the form that fastText's `quantize` command makes with these flags.

        It keeps `cutoff` input rows, or all for 0, and has a byte for every `dsub` columns. `qnorm`
        adds a byte for a row's length, and `qout` quantises the output rows too.
        """
        from fastvec.embed.classifier.compression import planning

        check_integer("cutoff", cutoff, 0)
        check_integer("dsub", dsub, 1)
        layers = planning.Layers(self.features, self.inputs, self.outputs)
        n_threads = count_threads(n_threads)
        layers = planning.quantize(layers, self.loss, cutoff, dsub, qnorm, qout, n_threads)
        return replace(self, **layers._asdict())

    def _prepare(self, texts: Texts) -> Texts:
        """Return the texts for the kernel: as they are, or as tokens if it cannot make those."""
        tokenizer = self._python_tokenizer
        if tokenizer is None or isinstance(texts, str | bytes):  # The kernel refuses a lone text.
            return texts
        return [tokenizer.tokenize(_as_valid_text(text)) for text in texts]

    @cached_property
    def _python_tokenizer(self) -> Tokenizer | None:
        """The tokenizer, if it does more than the kernel can: to split, and to spell each token."""
        tokenizer = self.features.tokenizer
        if tokenizer is None or (
            tokenizer.splits_natively and not tokenizer.stop_words and not tokenizer.phrases
        ):
            return None
        return tokenizer

    @cached_property
    def _classifier(self) -> prediction.Predictor:
        rows = self._logit_rows
        weights = np.asarray(self.outputs)
        if rows is not None and self._n_logits < len(self.labels):
            weights = np.array([[1], [0]], np.float32)
        elif rows is not None:
            weights = np.ones(len(self.labels), np.float32)
        elif len(weights) == self.dim and _is_diagonal(weights):
            weights = weights.diagonal().copy()
        children = _label_children(self.label_counts) if self.loss == "hierarchical" else None
        outputs = prediction.OutputLayer(
            weights, LOSSES.index(self.loss), self.rounds_like_fasttext, children
        )
        return self._predictor(self._input_rows if rows is None else rows, outputs)

    @cached_property
    def _embedder(self) -> prediction.Predictor:
        return self._predictor(self._input_rows, None)

    def _predictor(
        self, rows: Rows, outputs: prediction.OutputLayer | None
    ) -> prediction.Predictor:
        tokenizer = self.features.tokenizer
        if tokenizer is None:
            spelling = prediction.Spelling()
        elif self._python_tokenizer is not None:
            spelling = prediction.Spelling(WhitespaceSplitter.alphabet)
        else:
            spelling = prediction.Spelling(
                tokenizer.splitter.alphabet, tokenizer.spell, map_character
            )
        has_other_labels = tokenizer is None and not self.label_prefix.startswith(LABEL_PREFIX)
        other_labels = self.prefixed_labels() if has_other_labels else Keys.of([])
        inputs = prediction.InputLayer(self.features, rows, other_labels)
        return prediction.Predictor(inputs, outputs, spelling, _run_jobs)

    def prefixed_labels(self) -> Keys:
        """Return the labels as fastText's dictionary has them."""
        return Keys(*key_table.pack([self.label_prefix + label for label in self.labels], False))

    @cached_property
    def _input_rows(self) -> Rows:
        """The input rows in the form that is quickest to sum, as far as memory allows."""
        if isinstance(self.inputs, np.ndarray):
            return np.ascontiguousarray(self.inputs)
        return transform_rows(self.inputs) if self._has_room_for(self.dim) else self.inputs

    @cached_property
    def _logit_rows(self) -> NDArray[np.float32] | None:
        """`inputs @ outputs.T`, if that is much narrower. The logits are the mean of these rows."""
        if 2 * self._n_logits > self.dim or not self._has_room_for(self._n_logits):
            return None
        outputs = np.asarray(self.outputs)
        if self._n_logits < len(outputs) and self.loss == "softmax":
            with np.errstate(over="ignore", invalid="ignore"):
                outputs = outputs - outputs[1]
        return transform_rows(self.inputs, outputs[: self._n_logits].T)

    @property
    def _n_logits(self) -> int:
        """How many logits a text needs. One decides between two labels that exclude each other."""
        return 1 if len(self.labels) == 2 and self.loss != "one-vs-all" else len(self.labels)

    def _has_room_for(self, n_columns: int) -> bool:
        """Return whether a float32 copy of the inputs would leave a quantised model small."""
        if isinstance(self.inputs, np.ndarray):
            return True
        n_bytes = 4 * n_columns * len(self.inputs)
        return n_bytes <= max(MAX_DECODED_BYTES, 2 * self.inputs.codes.nbytes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, without the kernels."""
        return call_aligned, (ClassifierModel, *(getattr(self, item.name) for item in fields(self)))

    def check(self) -> None:
        """Raise unless the fields, which come from a file, fit together. No large array is read."""
        check_choice("the loss", self.loss, LOSSES)
        n_labels = check_integer("the number of labels", len(self.labels), 1)
        if len(set(self.labels)) < n_labels:
            raise ValueError("it repeats a label")
        counts = check_stored_array(self.label_counts, np.int64, n_labels)
        if counts.min() < 0 or counts.sum(dtype=np.float64) >= 2**62:
            raise ValueError("the counts of its labels are damaged")
        for rows, n_rows in (self.inputs, self.features.n_rows), (self.outputs, n_labels):
            if isinstance(rows, np.ndarray):
                check_stored_array(rows, np.float32, None, None)
            if rows.shape != (n_rows, self.dim):
                raise ValueError(f"a matrix is {rows.shape}, and not {(n_rows, self.dim)}")
        check_integer("dim", self.dim, 1, MAX_DIM)

    def state(self) -> State:
        """Return what a file holds. Its layout is `layouts.CLASSIFIER_MODEL`.

        Unless the model is quantised, that includes every large array that prediction reads, so
        that processes which map the file share them.
        """
        return {
            "features": self.features.state(compact=self.is_quantized),
            "inputs": _rows_state(self.inputs),
            "outputs": _rows_state(self.outputs),
            "logit_rows": None if self.is_quantized else self._logit_rows,
            "loss": self.loss,
            "labels": list(self.labels),
            "label_counts": self.label_counts,
            "label_prefix": self.label_prefix,
            "rounds_like_fasttext": self.rounds_like_fasttext,
        }

    @classmethod
    def from_state(cls, state: State) -> ClassifierModel:
        """Check and rebuild a model from a state that fits its layout."""
        model = cls(
            features=Features.from_state(state["features"]),
            inputs=_rows_from_state(state["inputs"]),
            outputs=_rows_from_state(state["outputs"]),
            loss=state["loss"],
            labels=tuple(state["labels"]),
            label_counts=state["label_counts"],
            label_prefix=state["label_prefix"],
            rounds_like_fasttext=state["rounds_like_fasttext"],
        )
        model.check()
        if (rows := state["logit_rows"]) is not None:
            shape = len(model.inputs), model._n_logits
            vars(model)["_logit_rows"] = check_stored_array(rows, np.float32, *shape)
        return model


def _is_diagonal(square: np.ndarray) -> bool:
    return np.count_nonzero(square) == np.count_nonzero(square.diagonal())


def _run_jobs(work: Callable[[Any], None], jobs: list[Any], n_threads: int | None) -> None:
    run_threads(work, jobs, count_threads(n_threads))


def _as_valid_text(text: Text) -> str | Sequence[str]:
    """Return a text as the kernel would read it, with U+FFFD for what is no character."""
    if isinstance(text, bytes):
        return text.decode(errors="replace")
    if isinstance(text, str) and not text.isascii():
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return () if text is None else text


def _rows_state(rows: Rows) -> np.ndarray | State:
    return rows if isinstance(rows, np.ndarray) else rows.state()


def _rows_from_state(state: np.ndarray | State) -> Rows:
    return state if isinstance(state, np.ndarray) else QuantizedRows.from_state(state)
