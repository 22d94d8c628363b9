"""Commands that ask something of a file of vectors: once, or for each line of standard input."""

import codecs
import io
import json
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, cast

import fastvec as fv
from fastvec.cli.common import (
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    open_vectors,
    parse_keys,
    print_diagnostic,
)
from fastvec.core.formatting import format_table
from fastvec.core.keys import Key, MissingKey
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.paths import identity
from fastvec.vectors.analogy import METHODS
from fastvec.vectors.internal import known_keys
from fastvec.vectors.queries.ranking import rank_keys_in_batch

MAX_LINE_LENGTH = 1 << 20  # characters
READ_SIZE = 1 << 16  # bytes
MAX_BATCH_VALUES = 1 << 20  # results and values of the queries' vectors that are held at once
STDIN_HELP = "without any, or with -, each line of standard input is a query"

Neighbors = list[tuple[Key, float]]


class Examples(NamedTuple):
    """The keys of one query. For an analogy a : b :: c : ?, `a` is the negative one."""

    negative: list[Key]
    positive: list[Key]


def register(commands: Subparsers) -> None:
    parser = add_command(commands, similar)
    _add_query_arguments(parser, f"several words are added together; {STDIN_HELP}", k=10)
    parser.add_argument("--negative", nargs="+", default=[], metavar="WORD", help="to subtract")
    parser.add_argument("--method", default="add", help="add (default) or multiply")

    parser = add_command(commands, analogy)
    _add_query_arguments(parser, f"A, B and C; {STDIN_HELP}", k=5)
    parser.add_argument("--method", default="add", help="add (default), multiply or direction")


def _add_query_arguments(parser: ArgumentParser, words_help: str, k: int) -> None:
    add_vectors_arguments(parser)
    # With "*", argparse would refuse words that come after an option.
    words = parser.add_argument("words", nargs="+", default=[], help=words_help)
    words.required = False
    parser.add_argument("-k", type=int, default=k, help=f"how many to list (default: {k})")
    parser.add_argument(
        "--skip-unknown",
        action="store_true",
        help="pass over unknown words, and over lines that they leave without an answer",
    )


def similar(args: Namespace) -> CommandReport | None:
    """List the nearest neighbours of a word."""
    check_choice("method", args.method, ["add", "multiply"])
    vectors = open_vectors(args.vectors, args.limit)
    negative = parse_keys(vectors, args.negative)
    if not _reads_stdin(args):
        words = parse_keys(vectors, args.words)
        return _report_neighbors(
            vectors.most_similar(
                words, args.k, negative=negative, method=args.method, skip_unknown=args.skip_unknown
            )
        )
    negative = known_keys(vectors, negative, args.skip_unknown)
    vectors[negative]  # An unknown one is an error of the command, and not of each line.

    def examples_of(words: list[Key]) -> Examples:
        return Examples(negative, known_keys(vectors, words, args.skip_unknown) or words)

    _answer_stdin(vectors, args, examples_of)
    return None


def analogy(args: Namespace) -> CommandReport | None:
    """Answer: A is to B as C is to what?"""
    check_choice("method", args.method, METHODS)
    if not _reads_stdin(args) and len(args.words) != 3:
        args.parser.error(f"an analogy needs the three words A, B and C; got {len(args.words)}")
    vectors = open_vectors(args.vectors, args.limit)
    if _reads_stdin(args):
        _answer_stdin(vectors, args, _analogy_examples)
        return None
    a, b, c = parse_keys(vectors, args.words)
    return _report_neighbors(vectors.analogy(a, b, c, args.k, method=args.method))


def _analogy_examples(words: list[Key]) -> Examples:
    if len(words) != 3:
        raise ValueError(f"an analogy needs three words, between spaces or tabs; got {len(words)}")
    return Examples(words[:1], words[1:])


def _reads_stdin(args: Namespace) -> bool:
    return args.words in ([], ["-"])


def is_stdin(path: str) -> bool:
    return path == "-" or identity(path) == identity("/dev/stdin")


def _report_neighbors(neighbors: Neighbors) -> CommandReport:
    table = format_table([(key, f"{score:.4f}") for key, score in neighbors])
    return CommandReport(as_records(neighbors), table)


def as_records(neighbors: Neighbors) -> list[dict[str, object]]:
    return [{"key": key, "score": score} for key, score in neighbors]


def _answer_stdin(
    vectors: fv.Vectors, args: Namespace, examples_of: Callable[[list[Key]], Examples]
) -> None:
    """Print the answers to the lines of standard input. Raise at the end if any line got none."""
    check_integer("k", args.k, 0)
    if is_stdin(args.vectors):
        raise ValueError("standard input cannot hold both the vectors and the queries")
    n_examples = 3 + len(vars(args).get("negative", ()))  # of a usual line
    values_per_line = min(args.k, len(vectors)) + n_examples * vectors.dim
    batch_size = max(1, MAX_BATCH_VALUES // values_per_line)
    n_unanswered = 0
    for batch in waiting_lines(batch_size):
        queries = [_split_query(vectors, line) for _, line in batch]
        answers = _answer_batch(vectors, args, queries, examples_of)
        printed = []
        for (number, _), words, answer in zip(batch, queries, answers, strict=True):
            is_skipped = args.skip_unknown and isinstance(answer, KeyError)
            if isinstance(answer, Exception) and not is_skipped:
                print_diagnostic("warning", f"line {number}: {answer}")
                n_unanswered += 1
            printed.append(_format_answer(words, answer, args.json))
        if text := "\n".join(filter(None, printed)):
            print(text, flush=True)
    if n_unanswered:
        raise ValueError(
            f"{n_unanswered:,} of the lines got no answer; --skip-unknown passes over unknown words"
        )


def waiting_lines(batch_size: int) -> Iterator[list[tuple[int, str]]]:
    """Yield the numbered lines of standard input that are not blank, as soon as they arrive.

    A batch holds only lines that have arrived already, so no line waits for a later one.
    """
    stream = cast(io.BufferedReader, sys.stdin.buffer)
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    unfinished = ""
    n_lines = 0
    while True:
        data = stream.read1(READ_SIZE)
        lines = (unfinished + decoder.decode(data, final=not data)).split("\n")
        if len(lines[0]) > MAX_LINE_LENGTH:
            raise ValueError(f"line {n_lines + 1} is longer than {MAX_LINE_LENGTH:,} characters")
        unfinished = lines.pop() if data else ""
        numbered = (item for item in enumerate(lines, n_lines + 1) if item[1].strip(" \t"))
        while batch := list(islice(numbered, batch_size)):
            yield batch
        if not data:
            return
        n_lines += len(lines)


def _split_query(vectors: fv.Vectors, line: str) -> list[Key]:
    """Return the words of a line: all of it if that is a key, or else its parts.

    A line with tabs is split at those alone, so that its words may hold spaces.
    """
    if line in vectors:
        return parse_keys(vectors, [line])
    line = line.strip(" \t")
    parts = [line] if line in vectors else line.split("\t" if "\t" in line else " ")
    return parse_keys(vectors, filter(None, (part.strip(" ") for part in parts)))


def _answer_batch(
    vectors: fv.Vectors,
    args: Namespace,
    queries: list[list[Key]],
    examples_of: Callable[[list[Key]], Examples],
) -> list[Neighbors | Exception]:
    """Return the neighbours of each query, or what is wrong with it."""
    answers: dict[int, Neighbors | Exception] = {}
    # Queries with the same numbers of negative and positive examples share one search.
    groups: dict[tuple[int, int], dict[int, list[Key]]] = defaultdict(dict)
    for place, words in enumerate(queries):
        try:
            negative, positive = examples_of(words)
        except ValueError as error:
            answers[place] = error
            continue
        keys = negative + positive
        if unknown := _unknown_keys(vectors, keys):
            # Looking for near spellings takes long, so only a person at a terminal gets them.
            answers[place] = MissingKey(unknown[0], vectors.keys() if sys.stdin.isatty() else None)
        else:
            groups[len(negative), len(positive)][place] = keys
    for (n_negative, _), group in groups.items():
        found = rank_keys_in_batch(
            vectors, list(group.values()), args.k, n_negative=n_negative, method=args.method
        )
        for place, keys, scores in zip(group, found.keys, found.scores.tolist(), strict=True):
            answers[place] = list(zip(keys, scores, strict=False))
    return [answers[place] for place in range(len(queries))]


def _unknown_keys(vectors: fv.Vectors, keys: list[Key]) -> list[Key]:
    absent = [key for key in keys if key not in vectors]
    composed = set(absent and known_keys(vectors, absent, skip_unknown=True))
    return [key for key in absent if key not in composed]


def _format_answer(words: list[Key], answer: Neighbors | Exception, as_json: bool) -> str:
    """Return one line of JSON, or else a row for each neighbour, with the query first."""
    neighbors = [] if isinstance(answer, Exception) else answer
    if as_json:
        error = {"error": str(answer)} if isinstance(answer, Exception) else {}
        return json.dumps({"query": words, "neighbors": as_records(neighbors)} | error)
    query = " ".join(map(str, words))
    return format_table([(query, key, f"{score:.4f}") for key, score in neighbors], n_flush_left=2)
