"""`fastvec classify predict`, which labels or filters a stream of records."""

from __future__ import annotations

from argparse import Namespace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import fastvec as fv
from fastvec.cli.classify.arguments import MODEL_HELP, add_source_options, all_files
from fastvec.cli.common import (
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    check_file_outputs,
)
from fastvec.core.formatting import printable
from fastvec.core.threads import count_threads, map_threads
from fastvec.core.validation import check_integer, check_number
from fastvec.io import paths

if TYPE_CHECKING:
    import numpy as np

    from fastvec.cli.classify.records import Records

FORMATS = ["text", "jsonl", "csv", "tsv", "parquet", "arrow"]


def register(commands: Subparsers) -> None:
    parser = add_command(commands, predict)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("sources", nargs="*", default=["-"], help=f"{SOURCES_HELP} (the default)")
    parser.add_argument("-o", "--output", default="-", help="default: stdout")
    parser.add_argument(
        "--format", choices=FORMATS, help="default: by the suffix, or else as the input is"
    )
    parser.add_argument(
        "-k", type=int, help="the most labels for a text, or -1 for all (default: as in training)"
    )
    parser.add_argument("--threshold", type=float, help="leave out labels of a lower probability")
    parser.add_argument(
        "--keep",
        metavar="LABEL",
        action="append",
        help="write only the records that get this label, or in which it reaches --threshold",
    )
    parser.add_argument(
        "--drop-unlabelled", action="store_true", help="write only the records that get any label"
    )
    parser.add_argument(
        "--columns",
        nargs=2,
        metavar=("LABEL", "PROBABILITY"),
        default=["prediction", "probability"],
        help="the names of the two fields that are added (default: prediction probability)",
    )
    add_source_options(parser, has_labels=False)


def predict(args: Namespace) -> CommandReport | None:
    """Label each line of text or each record of a table, or keep those that have a label.

    A record keeps its fields, and gets two more. A line gives its labels and their probabilities,
    or, as a filter, the line itself.
    """
    from fastvec.cli.classify.records import read_records
    from fastvec.cli.classify.writers import Labelled, open_writer
    from fastvec.io.outputs import atomic_output

    files = all_files(args)
    format = _format_of_output(args)
    check_file_outputs([args.model, *files], [args.output])
    model = fv.TextClassifier.load(args.model)
    choice = _Choice.from_flags(model, args)
    is_filter = bool(args.keep) or args.drop_unlabelled

    def label(_: None, records: Records) -> tuple[int, Labelled]:
        rows, probabilities = choice.apply(model, records.texts)
        if not is_filter:
            return len(rows), Labelled(records, rows, probabilities)
        is_kept = rows[:, 0] >= 0
        return len(rows), Labelled(records.select(is_kept), rows[is_kept], probabilities[is_kept])

    batches = chain.from_iterable(read_records(file, args) for file in files)
    n_read = n_written = 0
    with (
        atomic_output(args.output) as file,
        open_writer(file, format, model._fit.row_labels, args.columns, is_filter) as writer,
        map_threads(label, batches, [None] * count_threads(args.n_jobs)) as results,
    ):
        for n_texts, labelled in results:
            writer.write(labelled)
            n_read += n_texts
            n_written += len(labelled.rows)
    if paths.is_stream(args.output) and not args.json:
        return None
    output = paths.without_credentials(args.output)
    return CommandReport(
        {"output": output, "texts": n_read, "written": n_written},
        f"wrote {n_written:,} of {n_read:,} texts to {printable(output)}",
    )


def _format_of_output(args: Namespace) -> str | None:
    """Return the format that --format or the output's suffix names, or None for the input's."""
    from fastvec.io.files import uncompressed_suffix
    from fastvec.io.tables.recognition import FORMAT_OF_SUFFIX

    formats = FORMAT_OF_SUFFIX | {".ndjson": "jsonl", ".txt": "text"}
    return args.format or formats.get(uncompressed_suffix(args.output))


class _Choice(NamedTuple):
    """Which labels a text gets: the best `k` that are `wanted`, among its best `n_candidates`."""

    k: int
    n_candidates: int
    threshold: float
    wanted: np.ndarray | None  # a mask of the model's rows, and False for the padding after them

    @classmethod
    def from_flags(cls, model: fv.TextClassifier, args: Namespace) -> _Choice:
        import numpy as np

        from fastvec.embed.classifier.inputs.labels import label_names

        names = label_names(model._fit.row_labels)
        is_single = model._fit.form == "single"
        k = (1 if is_single else -1) if args.k is None else args.k
        k = len(names) if k == -1 else min(check_integer("-k", k, 1), len(names))
        threshold = 0.0 if is_single or args.k is not None else model.threshold_
        if args.threshold is not None:
            threshold = check_number("--threshold", args.threshold, low=0, high=1)
        if not args.keep:
            return cls(k, k, threshold, None)
        prefix = model.label_prefix
        kept = [name if name in names else name.removeprefix(prefix) for name in args.keep]
        if unknown := set(kept).difference(names):
            raise ValueError(
                f"the model has no label {min(unknown)!r}; its labels are {sorted(names)!r:.300}"
            )
        n_candidates = k if args.threshold is None else len(names)
        if threshold and model._fit.model.loss != "one-vs-all":  # The probabilities sum to 1.
            n_candidates = min(n_candidates, max(k, int(min(1 / threshold, len(names))) + 1))
        return cls(k, n_candidates, threshold, np.append(np.isin(names, kept), False))

    def apply(self, model: fv.TextClassifier, texts: list[object]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and probabilities of the labels, as a model's `top_k` does."""
        import numpy as np

        from fastvec.embed.classifier.inputs.texts import as_texts

        rows, probabilities = model._fit.model.top_k(
            as_texts(texts), self.n_candidates, self.threshold, 1
        )
        if self.wanted is None:
            return rows, probabilities
        is_wanted = self.wanted[rows]
        places = np.argsort(~is_wanted, axis=1, kind="stable")[:, : self.k]
        wanted_rows = np.take_along_axis(np.where(is_wanted, rows, -1), places, 1)
        return wanted_rows, np.take_along_axis(probabilities, places, 1)
