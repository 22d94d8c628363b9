"""`fastvec classify test`."""

from __future__ import annotations

import math
import warnings
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import fastvec as fv
from fastvec.cli.classify.arguments import (
    MODEL_HELP,
    add_source_options,
    source_paths,
    table_options,
)
from fastvec.cli.common import SOURCES_HELP, CommandReport, Subparsers, add_command
from fastvec.core.formatting import format_table

if TYPE_CHECKING:
    from fastvec.embed.classifier.estimator.scoring import Counts

MEASURES = "precision", "recall", "f1"


def register(commands: Subparsers) -> None:
    parser = add_command(commands, test)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument("--per-label", action="store_true", help="add a row for each label")
    add_source_options(parser, has_labels=True)


def test(args: Namespace) -> CommandReport:
    """Score a classifier on labelled texts.

    With one label for each text, the precision, the recall and the F1 of all labels together are
    each the accuracy.
    """
    model = fv.TextClassifier.load(args.model, label_prefix=args.label_prefix)
    model.set_params(n_jobs=args.n_jobs)
    examples = model._examples(source_paths(args), None, **table_options(args))
    comparison = model._compare(examples, None)
    of_labels = dict(zip(comparison.classes.tolist(), comparison.of_each(), strict=True))
    if unknown := sorted(of_labels.keys() - set(model.classes_.tolist())):
        warnings.warn(
            f"the model lacks {len(unknown):,} of these labels, such as {unknown[0]!r:.60}; they "
            "count as missed",
            stacklevel=1,
        )
    total = _measures(comparison.total())
    rows = [{"label": label} | _measures(counts) for label, counts in of_labels.items()]
    shown = [*(rows if args.per_label else []), {"label": "all"} | total]
    return CommandReport(
        {"texts": comparison.n_texts, **total} | ({"labels": rows} if args.per_label else {}),
        format_table([list(shown[0]), *map(_cells, shown)]),
    )


def _measures(counts: Counts) -> dict[str, Any]:
    """Return how often labels were true, and how well they were found. None stands for 0/0."""
    values = {name: getattr(counts, name) for name in MEASURES}
    known = {name: None if math.isnan(value) else value for name, value in values.items()}
    return {"count": int(counts.n_true), **known}


def _cells(row: dict[str, Any]) -> list[object]:
    measures = ("-" if row[name] is None else f"{row[name]:.4f}" for name in MEASURES)
    return [row["label"], row["count"], *measures]
