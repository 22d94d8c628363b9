"""fastText's `predict`, `predict-prob`, `test` and `test-label`."""

from __future__ import annotations

import math
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

import fastvec as fv
from fastvec.core.validation import check_integer
from fastvec.embed.classifier.features import LABEL_PREFIX
from fastvec.embed.classifier.model import ClassifierModel
from fastvec.io.files import open_single

BLOCK_BYTES = 1 << 20
LOG_GUARD = 1e-5  # fastText adds it to each probability before taking the logarithm.
MAX_BATCH_VALUES = 1 << 22  # in the results of one batch


def run_query(command: str, arguments: list[str], parser_class: type[ArgumentParser]) -> None:
    parser = parser_class(f"fastvec fasttext {command}")
    parser.add_argument("model", help="a classifier: fastText's .bin or .ftz, or a .fv file")
    parser.add_argument("data", help="a file with a text on each line, or - for stdin")
    parser.add_argument("k", nargs="?", type=int, default=1, help="labels for a text; -1 is all")
    parser.add_argument("threshold", nargs="?", type=float, default=0, help="of their probability")
    args = parser.parse_args(arguments)
    fitted = fv.TextClassifier.load(args.model)._fit
    if not fitted.model.label_prefix and command.startswith("test"):
        # The file does not store its prefix, but all labels begin with it.
        starts = [name[:-1] for name in fitted.model.labels]
        fitted = fitted.without_prefix(os.path.commonprefix(starts))  # noqa: RUF071 (no paths)
    model = fitted.model
    k = len(model.labels) if args.k == -1 else check_integer("k", args.k, 1)
    args.top_k = min(k, len(model.labels))
    args.threshold = max(args.threshold, 0)
    if model.loss == "hierarchical":  # fastText leaves out the branches that are less likely.
        args.threshold += LOG_GUARD
    if command.startswith("predict"):
        _predict(model, args, with_probabilities=command == "predict-prob")
    else:
        _test(model, args, per_label=command == "test-label")


def _predict(model: ClassifierModel, args: Namespace, with_probabilities: bool) -> None:
    """Print a line for each line. None waits for a later one, so a program can ask one by one."""
    from fastvec.io.outputs import atomic_output

    names = np.array([model.label_prefix + label for label in model.labels], object)
    with atomic_output("-") as output:
        for texts in _arrived_lines(args.data, max(1, MAX_BATCH_VALUES // args.top_k)):
            rows, probabilities = model.top_k(texts, args.top_k, args.threshold, -1)
            is_found = rows >= 0
            items = names[rows[is_found]].tolist()
            if with_probabilities:
                shown = probabilities[is_found] + LOG_GUARD * (model.loss != "hierarchical")
                items = list(map("{} {:g}".format, items, shown.tolist()))
            if len(items) != len(texts) or args.top_k > 1:
                ends = is_found.sum(axis=1).cumsum().tolist()
                items = [" ".join(items[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
            output.write("\n".join([*items, ""]).encode(errors="surrogateescape"))
            output.flush()


def _arrived_lines(path: str, max_lines: int) -> Iterator[list[Any]]:
    """Yield lists of the lines that have arrived, as bytes. Only a line feed ends a line."""
    source: Any = nullcontext(("", sys.stdin.buffer)) if path == "-" else open_single(path)
    with source as (_, file):
        pieces = []
        while piece := file.read1(BLOCK_BYTES):
            pieces.append(piece)
            if b"\n" in piece:
                *lines, rest = b"".join(pieces).split(b"\n")
                pieces = [rest]
                for start in range(0, len(lines), max_lines):
                    yield lines[start : start + max_lines]
        if last := b"".join(pieces):
            yield [last]


def _test(model: ClassifierModel, args: Namespace, per_label: bool) -> None:
    """Print precision and recall. As in fastText, only the labels that the model has count."""
    from fastvec.embed.classifier.estimator.scoring import compare, join_rows
    from fastvec.embed.classifier.inputs.examples import Examples
    from fastvec.embed.classifier.inputs.sources import LabelledReader

    reader = LabelledReader(model.label_prefix or LABEL_PREFIX, is_like_fasttext=True)
    examples = Examples("/dev/stdin" if args.data == "-" else args.data, None, reader)
    rows, lengths = join_rows(
        model.top_k(texts, args.top_k, args.threshold, -1)[0] for texts in examples.batches()
    )
    reader.warn_of_skipped_lines()
    labels = np.array(model.labels, str)
    truth = examples.labels(len(lengths))
    truth, stays = truth.restricted_to(np.isin(truth.classes, labels))
    comparison = compare(truth, labels, (rows[np.repeat(stays, lengths)], lengths[stays]))
    if per_label:
        of_label = dict(zip(comparison.classes.tolist(), comparison.of_each(), strict=True))
        for label in model.labels:
            counts = of_label[label]
            measures = {
                "F1-Score": counts.f1,
                "Precision": counts.precision,
                "Recall": counts.recall,
            }
            for name, value in measures.items():
                print(f"{name} : {'--------' if math.isnan(value) else f'{value:.6f}'}", end="  ")
            print(f" {model.label_prefix}{label}")
    total = comparison.total()
    digits = ".3f" if per_label else ".3g"
    print(f"N\t{comparison.n_texts}")
    print(f"P@{args.k}\t{total.precision:{digits}}\nR@{args.k}\t{total.recall:{digits}}")
