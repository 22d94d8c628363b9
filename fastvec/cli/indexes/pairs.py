"""`fastvec duplicates`, which lists the pairs of rows that are nearly the same."""

from argparse import Namespace

import fastvec as fv
from fastvec.cli.common import CommandReport, Subparsers, add_command
from fastvec.cli.indexes import sources
from fastvec.core.formatting import format_table

DEFAULT_COSINE = 0.95


def register(commands: Subparsers) -> None:
    parser = add_command(commands, duplicates)
    parser.add_argument("sources", nargs="+", help=sources.SOURCES_HELP)
    parser.add_argument(
        "--threshold",
        type=float,
        help=f"the least score, or greatest distance (default: a cosine of {DEFAULT_COSINE})",
    )
    parser.add_argument("--metric", help=f"{sources.METRIC_HELP}; an index has its own")
    parser.add_argument(
        "--recall", type=float, help="below 1, search through an approximate index (default: 1)"
    )
    parser.add_argument("--among", metavar="FILE", help="the only keys to pair, one to a line")
    parser.add_argument("--skip-unknown", action="store_true", help="of the keys in --among")
    sources.add_source_options(parser)


def duplicates(args: Namespace) -> CommandReport:
    """List near-duplicates in an index, in vectors or in texts.

    Each row is a key, a later key and their score. The best come first.
    """
    sources.check_source_options(args)
    given = {name: getattr(args, name) for name in ("metric", "recall")}
    settings = {name: value for name, value in given.items() if value is not None}
    fv.Index(1, **settings)  # This refuses a wrong one before any reading.
    target = sources.read_sources(args, args.sources)
    mask = sources.read_mask(target, args)
    if isinstance(target, fv.Index):
        own = {name: getattr(target, name) for name in given}
        if own | settings != own:
            target = target.to_vectors().to_index(**own | settings)
    elif settings:
        target = target.to_index(**settings)
    if args.threshold is None and (metric := sources.metric_of(target)) != "cosine":
        raise ValueError(f"the metric is {metric}, so give a --threshold")
    threshold = DEFAULT_COSINE if args.threshold is None else args.threshold
    pairs = target.duplicates(threshold, among=mask)
    if args.json:
        return CommandReport([{"first": a, "second": b, "score": s} for a, b, s in pairs], "")
    rows = [(first, second, f"{score:.4f}") for first, second, score in pairs]
    return CommandReport(None, format_table(rows, n_flush_left=2))
