"""`fastvec index`, which builds an index or changes one."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

import fastvec as fv
from fastvec.cli.common import CommandReport, Subparsers, add_command, check_file_outputs
from fastvec.cli.indexes import sources
from fastvec.core.formatting import printable
from fastvec.core.keys import Key
from fastvec.io import paths
from fastvec.io.files import uncompressed_suffix
from fastvec.vectors.index.description import has_integer_keys

SETTINGS = ["metric", "recall", "storage"]


def register(commands: Subparsers) -> None:
    parser = add_command(commands, index)
    parser.add_argument("sources", nargs="*", help=sources.SOURCES_HELP)
    parser.add_argument("-o", "--output", help="a .fv file (default: that of --update)")
    group = parser.add_argument_group("a new index")
    group.add_argument("--metric", help=sources.METRIC_HELP)
    group.add_argument(
        "--recall", type=float, help="the share of the true neighbours to find (default: 1, exact)"
    )
    group.add_argument("--storage", help="float32, float16, int8, int4 or pq (default: as read)")
    group.add_argument(
        "--calibrate", metavar="FILE", help="100 or more real queries, to measure the recall on"
    )
    group = parser.add_argument_group("changing an index")
    group.add_argument("--update", metavar="INDEX", help="add the sources to it, or replace keys")
    group.add_argument("--remove", nargs="+", action="extend", metavar="KEY", help="before adding")
    group.add_argument("--remove-file", metavar="FILE", help="keys to remove, one to a line")
    group.add_argument(
        "--skip-unknown", action="store_true", help="pass over keys to remove that are not there"
    )
    group.add_argument(
        "--compact", action="store_true", default=None, help="rebuild it in one piece"
    )
    sources.add_source_options(parser)


def index(args: Namespace) -> CommandReport:
    """Build an index of vectors or texts, or change one.

    The keys of texts are those of a table's column "key" or "id", or else row numbers.
    """
    from fastvec.vectors.exchange.files import SUFFIXES

    _check_usage(args)
    output = args.output or args.update
    if (suffix := uncompressed_suffix(output)) != ".fv" and suffix in SUFFIXES:
        raise ValueError(f"an index is a .fv file, and {output} names another format")
    queries = [args.calibrate] if args.calibrate else []
    inputs = [*sources.input_files(args, [*args.sources, *queries]), args.remove_file]
    check_file_outputs(inputs, [output])
    built, counts = _update(args) if args.update else (_build(args), {})
    built.save(output)
    output = paths.without_credentials(output)
    text = f"wrote an index of {len(built):,} vectors of {built.dim} dimensions to "
    text += printable(output)
    if counts:
        text += ": " + ", ".join(f"{count:,} {name}" for name, count in counts.items())
    return CommandReport({"output": output, "keys": len(built), "dim": built.dim} | counts, text)


def _check_usage(args: Namespace) -> None:
    sources.check_source_options(args)
    if args.update:
        reason = "cannot change in an update; give the index as the source of a new one"
        sources.refuse_flags(args, SETTINGS, reason)
        if not any([args.sources, args.remove, args.remove_file, args.calibrate, args.compact]):
            args.parser.error("--update needs a source, --remove, --calibrate or --compact")
    else:
        sources.refuse_flags(args, ["remove", "remove_file", "compact"], "needs --update")
        if not (args.sources and args.output):
            args.parser.error("give a source and -o for a new index, or --update to change one")
        fv.Index(1, **_given_settings(args))  # This refuses a wrong one before any reading.
    if [*args.sources, args.remove_file, args.calibrate].count("-") > 1:
        args.parser.error("standard input can be read only once")


def _given_settings(args: Namespace) -> dict[str, Any]:
    return {name: value for name in SETTINGS if (value := getattr(args, name)) is not None}


def _build(args: Namespace) -> fv.Index:
    """Return a new index. One that is made of another takes its settings as defaults."""
    rows = sources.read_sources(args, args.sources)
    settings = _given_settings(args)
    if isinstance(rows, fv.Index):
        settings = {name: getattr(rows, name) for name in SETTINGS} | settings
        rows = rows.to_vectors()
    if not args.calibrate:
        return rows.to_index(**settings)
    built = rows.head(0).to_index(**settings)
    _calibrate(built, args)
    built.add(rows.keys(), rows.matrix)
    return built


def _calibrate(target: fv.Index, args: Namespace) -> None:
    if target.recall == 1:
        raise ValueError("--calibrate needs a --recall below 1, since this index is exact")
    # The flags for keys and columns describe the sources, and not this file.
    own_args = Namespace(**vars(args) | sources.NO_READING_OPTIONS)
    own_args.number_rows = args.model is not None
    queries = _read_vectors(own_args, [args.calibrate], target)
    target.calibrate(queries.matrix)


def _read_vectors(args: Namespace, names: list[str], target: fv.Index) -> fv.Vectors:
    rows = sources.read_sources(args, names)
    sources.check_dim(args.model or names[0], rows.dim, "the index", target.dim)
    return rows.to_vectors() if isinstance(rows, fv.Index) else rows


def _update(args: Namespace) -> tuple[fv.Index, dict[str, int]]:
    """Return the changed index, and how many keys were added, replaced and removed."""
    target = fv.load(args.update, verify=True)
    if not isinstance(target, fv.Index):
        raise ValueError(
            f"--update needs an index, and {args.update} holds none; give it as the source of one"
        )
    keys: Sequence[Key] = []
    if args.sources:
        rows = _read_vectors(args, args.sources, target)
        keys = _new_keys(target, rows, args)
    n_before = len(target)
    removed = sources.as_keys_of(target, args.remove or ())
    if args.remove_file:
        removed += sources.read_keys(target, "--remove-file", args.remove_file)
    try:
        target.remove(_of_one_type(target, removed, args), skip_unknown=args.skip_unknown)
    except KeyError as error:
        raise sources.unknown_key_error(error, "to remove") from None
    n_kept = len(target)
    if keys:
        target.add(keys, rows.matrix)
    if args.calibrate:
        _calibrate(target, args)
    elif args.compact:  # Calibrating compacts too.
        target.compact()
    n_added = len(target) - n_kept
    return target, {"added": n_added, "replaced": len(keys) - n_added, "removed": n_before - n_kept}


def _of_one_type(target: fv.Index, keys: list[Key], args: Namespace) -> list[Key]:
    """Return keys to remove, each once. Among integers, a word can only be unknown."""
    if has_integer_keys(target):
        words = [key for key in keys if isinstance(key, str)]
        if words and not args.skip_unknown:
            raise KeyError(words[0])
        keys = [key for key in keys if not isinstance(key, str)]
    return list(dict.fromkeys(keys))


def _new_keys(target: fv.Index, rows: fv.Vectors, args: Namespace) -> Sequence[Key]:
    """Return the keys under which rows join an index. Bare row numbers would replace others."""
    if not len(target):
        return rows.keys()
    is_integer = has_integer_keys(target)
    if args.number_rows:
        if not is_integer:
            raise ValueError(f"--number-rows needs integer keys, and {args.update} has strings")
        first = int(np.max(target.keys()[:])) + 1
        return range(first, first + len(rows))
    names_keys = args.key_column is not None or args.keys or args.sources[0].endswith(".fv")
    if not names_keys and sources.has_row_numbers(rows):
        raise ValueError(
            f"{args.sources[0]} has only row numbers as keys, which could replace other rows; give "
            "--key-column or --keys, or --number-rows to go on from the highest key"
        )
    if rows.keys().integer == is_integer:
        return rows.keys()
    keys = sources.as_keys_of(target, rows.keys())
    if is_integer and (words := [key for key in keys if isinstance(key, str)]):
        raise ValueError(f"the keys of {args.update} are integers; got {words[0]!r:.80}")
    return keys
