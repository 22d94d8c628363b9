"""`fastvec search`, which answers keys, vectors or texts, a batch at a time."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fastvec as fv
from fastvec.cli.common import Subparsers, add_command, print_diagnostic
from fastvec.cli.embed import open_model
from fastvec.cli.indexes import sources
from fastvec.cli.queries import (
    MAX_BATCH_VALUES,
    STDIN_HELP,
    Neighbors,
    as_records,
    is_stdin,
    waiting_lines,
)
from fastvec.core.formatting import format_table
from fastvec.core.keys import Key
from fastvec.core.validation import check_integer
from fastvec.vectors.queries.thresholds import reaches

DEFAULT_K = 10
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Queries(NamedTuple):
    """A batch of queries."""

    names: list[Key]  # what the output calls each
    matrix: np.ndarray
    errors: dict[int, Exception]  # by place. A `LookupError` is for unknown keys or words.


def register(commands: Subparsers) -> None:
    parser = add_command(commands, search)
    parser.add_argument("index", help="an index, or any vectors, which are searched by cosine")
    # With "*", argparse would refuse queries that come after an option.
    words = parser.add_argument(
        "words", nargs="+", default=[], metavar="query", help=f"a key or a text; {STDIN_HELP}"
    )
    words.required = False
    parser.add_argument(
        "--vectors", action="store_true", help="a query is numbers between spaces, tabs or commas"
    )
    parser.add_argument(
        "--queries", metavar="FILE", help="search for each vector, or with --model each text, in it"
    )
    parser.add_argument(
        "-k", type=int, help=f"how many to list (default: {DEFAULT_K}, or all with --threshold)"
    )
    parser.add_argument("--threshold", type=float, help="the least score, or greatest distance")
    parser.add_argument("--among", metavar="FILE", help="the only keys to list, one to a line")
    parser.add_argument(
        "--skip-unknown",
        action="store_true",
        help="pass over unknown keys, and over texts with no known word",
    )
    sources.add_source_options(parser)


def search(args: Namespace) -> None:
    """List the nearest keys of an index to keys, vectors or texts.

    Each row is a query, a key and a score. A key finds itself.
    """
    _check_usage(args)
    target = sources.searchable_in(fv.load(sources.input_path(args.index)), args.index)
    if args.threshold is not None:  # Refuse a wrong one before waiting for a query.
        reaches(np.empty(0, np.float32), args.threshold, sources.metric_of(target))
    mask = sources.read_mask(target, args)
    n_unanswered = 0
    for queries in _read_queries(target, args):
        for place, error in queries.errors.items():
            if not (args.skip_unknown and isinstance(error, LookupError)):
                print_diagnostic("warning", f"query {queries.names[place]!r:.80}: {error}")
                n_unanswered += 1
        answers = _answer(target, queries, mask, args)
        if text := (_as_json if args.json else _as_table)(queries, answers):
            print(text, flush=True)
    if n_unanswered:
        advice = "" if args.vectors else "; --skip-unknown passes over unknown keys and words"
        raise ValueError(f"{n_unanswered:,} of the queries got no answer{advice}")


def _check_usage(args: Namespace) -> None:
    sources.check_source_options(args)
    if args.k is not None:
        check_integer("k", args.k, 0)
    if args.vectors and args.model is not None:
        args.parser.error("queries are either --vectors, or texts for --model")
    if args.queries is None:
        sources.refuse_flags(args, ["field", *sources.NO_READING_OPTIONS], "needs --queries")
    elif args.words:
        args.parser.error("give queries either as arguments or with --queries")
    files = filter(None, [args.index, args.among, args.queries])
    if _reads_stdin(args) + sum(map(is_stdin, files)) > 1:
        args.parser.error("standard input can be read only once")


def _reads_stdin(args: Namespace) -> bool:
    return args.queries is None and args.words in ([], ["-"])


def _read_queries(target: fv.Vectors | fv.Index, args: Namespace) -> Iterator[Queries]:
    """Yield the queries of the arguments, of standard input or of --queries."""
    n_results = min(DEFAULT_K if args.k is None else args.k, len(target))
    batch_size = max(1, MAX_BATCH_VALUES // (n_results + target.dim))
    if args.queries is not None:
        yield from _read_file(target, args, batch_size)
        return
    if args.model is not None:
        embed, dim = open_model(args)
        sources.check_dim(args.model, dim, args.index, target.dim)
    is_stream = _reads_stdin(args)
    for batch in waiting_lines(batch_size) if is_stream else [list(enumerate(args.words, 1))]:
        lines = [line for _, line in batch]
        if args.model is not None:
            yield _of_texts(list(lines), embed(lines))
        elif args.vectors:
            yield _of_numbers([number - 1 for number, _ in batch], lines, target.dim)
        else:
            yield _of_keys(target, lines)


def _read_file(
    target: fv.Vectors | fv.Index, args: Namespace, batch_size: int
) -> Iterator[Queries]:
    rows = sources.read_sources(args, [args.queries])
    sources.check_dim(args.model or args.queries, rows.dim, args.index, target.dim)
    keys = rows.keys()
    for start in range(0, len(keys), batch_size):
        names = keys[start : start + batch_size]
        yield _of_texts(names, rows[names]) if args.model else Queries(names, rows[names], {})


def _of_texts(names: list[Key], matrix: np.ndarray) -> Queries:
    empty = np.flatnonzero(~matrix.any(axis=1)).tolist()
    return Queries(names, matrix, dict.fromkeys(empty, LookupError("it has no known word")))


def _of_keys(target: fv.Vectors | fv.Index, lines: list[str]) -> Queries:
    """Look up each line, or else the line without the blanks around it."""
    keys = sources.as_keys_of(target, lines)
    errors: dict[int, Exception] = {}
    for place, key in enumerate(keys):
        if key not in target:
            (keys[place],) = sources.as_keys_of(target, [lines[place].strip(" \t")])
            if keys[place] not in target:
                errors[place] = LookupError("there is no such key; a text needs --model")
    matrix = np.zeros((len(keys), target.dim), np.float32)
    known = [place for place in range(len(keys)) if place not in errors]
    matrix[known] = target[[keys[place] for place in known]]
    return Queries(keys, matrix, errors)


def _of_numbers(names: list[Key], lines: list[str], dim: int) -> Queries:
    """Parse a vector from each line, which may also be an array of JSON."""
    matrix = np.zeros((len(lines), dim))
    errors: dict[int, Exception] = {}
    for place, line in enumerate(lines):
        cells = line.strip("[] \t").replace(",", " ").split()
        try:
            if len(cells) != dim:
                raise ValueError(f"it has {len(cells)} values in place of {dim}")
            matrix[place] = list(map(float, cells))
        except ValueError as error:
            errors[place] = error
    for place in np.flatnonzero(~(np.abs(matrix) <= FLOAT32_MAX).all(axis=1)).tolist():
        errors[place] = ValueError("it holds NaN, infinity or a value too large for float32")
    return Queries(names, matrix, errors)


def _answer(
    target: fv.Vectors | fv.Index, queries: Queries, mask: np.ndarray | None, args: Namespace
) -> list[Neighbors]:
    """Return the neighbours of each query. One that has an error gets none."""
    places = [place for place in range(len(queries.names)) if place not in queries.errors]
    matrix = queries.matrix[places]
    if args.k is None and args.threshold is not None:
        found = target.within(matrix, args.threshold, among=mask)
    else:
        k = DEFAULT_K if args.k is None else args.k
        found = target.search(matrix, min(k, len(target)), among=mask)
    counts = np.count_nonzero(found.rows >= 0, axis=1)
    if args.k is not None and args.threshold is not None:
        counts = reaches(found.scores, args.threshold, sources.metric_of(target)).sum(axis=1)
    answers: list[Neighbors] = [[] for _ in queries.names]
    for place, keys, scores, n in zip(places, found.keys, found.scores, counts, strict=True):
        answers[place] = list(zip(keys, scores[:n].tolist(), strict=False))
    return answers


def _as_json(queries: Queries, answers: list[Neighbors]) -> str:
    """Return exactly one line for each query."""
    records = [
        {"query": name, "neighbors": as_records(neighbors)}
        for name, neighbors in zip(queries.names, answers, strict=True)
    ]
    for place, error in queries.errors.items():
        records[place]["error"] = str(error)
    return "\n".join(map(json.dumps, records))


def _as_table(queries: Queries, answers: list[Neighbors]) -> str:
    rows = [
        (name, key, f"{score:.4f}")
        for name, neighbors in zip(queries.names, answers, strict=True)
        for key, score in neighbors
    ]
    return format_table(rows, n_flush_left=2)
