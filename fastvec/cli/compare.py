"""`fastvec compare`."""

from argparse import SUPPRESS, Namespace
from collections.abc import Callable

import fastvec as fv
from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    check_file_outputs,
    open_vectors,
    progress_option,
    source_files,
)
from fastvec.cli.train import add_text_arguments, flag_of, read_corpus
from fastvec.core.validation import check_integer

# Options of `fv.compare`, with their parsers and their help.
OPTIONS: dict[str, tuple[Callable[[str], object], str]] = {
    "error_rate": (float, "the false discovery rate (default: 0.05)"),
    "n_resamples": (int, "behind each control and interval (default: 100)"),
    "min_documents": (int, "compare the words in this many documents of each (default: 5)"),
    "block_size": (int, "take runs of this many tokens as the documents, and not lines"),
    "n_jobs": (int, "threads (default: every CPU)"),
    "random_state": (int, "a seed (default: 0)"),
}


def register(commands: Subparsers) -> None:
    parser = add_command(commands, compare)
    for name in "ab":
        parser.add_argument(name, help="a file, folder, glob, URL, saved Corpus, or - for stdin")
    parser.add_argument("-k", type=int, default=15, help="how many words to show (default: 15)")
    parser.add_argument("-o", "--output", help="draw them in a .png, .svg, .pdf or .html file")
    parser.add_argument("--vectors", help="use these vectors, and train none")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    add_text_arguments(parser)
    for name, (parse, description) in OPTIONS.items():
        parser.add_argument(flag_of(name), type=parse, default=SUPPRESS, help=description)


def compare(args: Namespace) -> CommandReport:
    """List the words that two corpora use differently."""
    check_integer("-k", args.k, 1)
    if args.a == args.b == "-":
        raise ValueError("only one of the two corpora can come from standard input")
    files_a, files_b = source_files(args.a), source_files(args.b)
    if args.output:
        from fastvec.plot.picture import check_picture_path

        check_picture_path(args.output)
    check_file_outputs([*files_a, *files_b, args.vectors], [args.output])
    progress = progress_option(args)
    n_jobs = vars(args).get("n_jobs", -1)
    result = fv.compare(
        read_corpus(args, files_a, n_jobs, progress),
        read_corpus(args, files_b, n_jobs, progress),
        trainer=open_vectors(args.vectors) if args.vectors else None,
        progress=progress,
        **{name: value for name, value in vars(args).items() if name in OPTIONS},
    )
    if args.output:
        fv.plot.changes(result, args.k).save(args.output)
    return CommandReport(result.to_dict(args.k), result._table(args.k).to_text())
