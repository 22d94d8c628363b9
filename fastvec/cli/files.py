"""Commands that describe or rewrite a file of vectors."""

from __future__ import annotations

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING, Any

import fastvec as fv
from fastvec.cli.common import (
    FORMAT_HELP,
    CommandReport,
    Subparsers,
    add_command,
    add_vectors_arguments,
    check_vector_outputs,
    open_vectors,
    parse_column,
    parse_keys,
    report_saved_vectors,
)
from fastvec.core.formatting import format_table
from fastvec.vectors.internal import storage_name, subwords_of, tokenizer_of

if TYPE_CHECKING:
    import numpy as np

    from fastvec.core.keys import Keys
    from fastvec.text.tokenizer import Tokenizer


def register(commands: Subparsers) -> None:
    parser = add_command(commands, debias)
    add_vectors_arguments(parser)
    parser.add_argument("output")
    parser.add_argument("--format", help=FORMAT_HELP)
    pairs: dict[str, Any] = {"nargs": 2, "action": "append", "metavar": "WORD"}
    parser.add_argument(
        "--pair", **pairs, required=True, help="such as: woman man; may be repeated"
    )
    parser.add_argument("--equal", **pairs, default=[], help="a further pair to equalise")
    parser.add_argument("--keep", metavar="FILE", help="words not to neutralise, one to a line")
    parser.add_argument("--neutral", metavar="FILE", help="the only words to neutralise")
    parser.add_argument("--method", default="mean", help="mean (default) or pca")

    parser = add_command(commands, convert)
    add_vectors_arguments(parser)
    parser.add_argument("output")
    parser.add_argument("--format", help=FORMAT_HELP)
    storage = parser.add_mutually_exclusive_group()
    storage.add_argument("--dtype", choices=["float32", "float16"], help="how values are stored")
    storage.add_argument(
        "--compress", choices=["float16", "int8", "int4", "pq"], help="the codes of a .fv file"
    )
    parser.add_argument(
        "--max-bytes", metavar="SIZE", help="compress and prune a .fv file to a size, such as 5MB"
    )
    add_reading_options(parser)

    parser = add_command(commands, info)
    parser.add_argument("file", help="vectors, or anything saved as .fv")
    add_reading_options(parser)


def add_reading_options(parser: ArgumentParser) -> None:
    """Add the flags that say how a table or a matrix is read."""
    group = parser.add_argument_group("reading other programs' files")
    group.add_argument("--encoding", help="of the keys in the input (default: UTF-8)")
    group.add_argument("--integer-keys", action="store_true", help="read the keys as integers")
    group.add_argument(
        "--key-column", type=parse_column, metavar="COLUMN", help="a name, or a position from 0"
    )
    group.add_argument("--number-rows", action="store_true", help="use row numbers as the keys")
    group.add_argument("--keys", metavar="FILE", help="the keys of a matrix, one to a line")
    group.add_argument(
        "--columns", type=parse_column, nargs="+", metavar="COLUMN", help="those of the vectors"
    )
    group.add_argument(
        "--header", action=BooleanOptionalAction, help="of CSV (default: by content)"
    )
    group.add_argument("--delimiter", help="of CSV (default: by content)")


def load_options(args: Namespace) -> dict[str, Any]:
    """Return the options of `fv.load` that `add_reading_options` stands for."""
    return {
        "verify": True,
        "encoding": args.encoding,
        "key_type": int if args.integer_keys else str,
        "key_column": False if args.number_rows else args.key_column,
        "keys": args.keys,
        "columns": args.columns,
        "header": args.header,
        "delimiter": args.delimiter,
    }


def debias(args: Namespace) -> CommandReport:
    """Remove a direction of bias, and report the change."""
    from fastvec.text.tokenizer import read_word_list

    check_vector_outputs(args, [args.vectors, args.keep, args.neutral])
    before = open_vectors(args.vectors, args.limit, verify=True)
    pairs = [parse_keys(before, pair) for pair in args.pair]
    equal = [parse_keys(before, pair) for pair in args.equal]
    keep = parse_keys(before, read_word_list("--keep", args.keep))
    neutral = args.neutral and parse_keys(before, read_word_list("--neutral", args.neutral))
    after = fv.bias.debias(
        before, pairs, equal=equal, keep=keep, neutral=neutral, method=args.method
    )
    # Report on the words that were neutralised or, if there are none, on those that were exempt.
    pair_vectors = before.subset({word for pair in pairs for word in pair if word in before})
    direction = fv.bias.direction(pair_vectors.normalize(), pairs, method=args.method)
    exempt = {*keep, *(word for pair in pairs + equal for word in pair)}
    neutralized = [key for key in neutral or before if key not in exempt]
    report = fv.bias.report(before, after, neutralized or sorted(exempt & before.keys()), direction)
    after.save(args.output, args.format)
    # Only the form that will be printed is made, since either may cover every word.
    return CommandReport(report.to_dict(), "") if args.json else CommandReport(None, str(report))


def convert(args: Namespace) -> CommandReport:
    """Write vectors in another format, or compress them."""
    from fastvec.vectors.exchange.files import choose_format

    compresses = args.compress or args.max_bytes is not None
    if compresses and args.dtype:
        raise ValueError("--max-bytes chooses the storage; name one with --compress, not --dtype")
    if compresses and (format := choose_format(args.output, args.format)) != "fv":
        raise ValueError(f"only a .fv file holds compressed vectors, and the output is {format}")
    check_vector_outputs(args, [args.vectors, args.keys])
    vectors = open_vectors(args.vectors, args.limit, **load_options(args))
    if args.dtype:
        vectors = vectors.astype(args.dtype)
    if compresses:
        vectors = vectors.compress(args.compress or "auto", args.max_bytes)
    vectors.save(args.output, args.format)
    return report_saved_vectors(vectors, args.output)


def info(args: Namespace) -> CommandReport:
    """Describe a file, and compare it with its checksums."""
    from fastvec.io.container import has_checksums
    from fastvec.io.files import PEEK, open_single
    from fastvec.io.paths import is_folder
    from fastvec.vectors.exchange.loading import load_opened
    from fastvec.vectors.exchange.options import LoadOptions

    checksums = "none in this file"
    if is_folder(args.file):
        loaded = fv.load(args.file, **load_options(args))
    else:
        with open_single(args.file) as (name, file):  # A pipe can be opened only once.
            if has_checksums(file.peek(PEEK)):
                checksums = "verified"
            options = LoadOptions(**load_options(args)).checked()
            loaded = load_opened(fv.Vectors, name, file, options)
    facts = {"kind": type(loaded).__name__, "checksums": checksums} | _describe(loaded)
    table = format_table([fact for fact in facts.items() if fact[1] is not None], n_flush_left=2)
    # The round trip turns any option that JSON cannot hold into a string.
    return CommandReport(json.loads(json.dumps(facts, default=str)), table)


def _describe(loaded: Any) -> dict[str, Any]:
    """Return the facts that `info` prints about a loaded object. None means it has no such fact."""
    if isinstance(loaded, fv.Vectors):
        return _describe_vectors(loaded)
    if loaded._kind == "Index":
        from fastvec.vectors.index.description import describe

        return describe(loaded)
    if not hasattr(loaded, "get_params"):  # a corpus
        return _describe_vocabulary(loaded.keys, loaded.counts, loaded._tokenizer)
    if hasattr(loaded, "embedding_"):  # a map, of which UMAP's has no loss
        facts = {"shape": loaded.embedding_.shape, "loss": getattr(loaded, "kl_divergence_", None)}
    elif hasattr(loaded, "vectors_"):  # a trainer
        facts = _describe_vectors(loaded.vectors_)
    elif loaded._kind == "TextClassifier":
        facts = {"labels": len(loaded.classes_), "first": loaded.classes_[:5].tolist()}
        return facts | {"options": loaded.options_}
    else:  # any other transformer
        facts = {
            "inputs": getattr(loaded, "n_features_in_", None),
            "outputs": getattr(loaded, "_n_features_out", None),
            "phrases": len(loaded.phrases_) if hasattr(loaded, "phrases_") else None,
        }
    return facts | {"options": loaded.get_params()}


def _describe_vectors(vectors: fv.Vectors) -> dict[str, Any]:
    return {
        "dim": vectors.dim,
        "dtype": storage_name(vectors),
        "subwords": subwords_of(vectors) is not None,
        **_describe_vocabulary(vectors.keys(), vectors.counts, tokenizer_of(vectors)),
    }


def _describe_vocabulary(
    keys: Keys, counts: np.ndarray | None, tokenizer: Tokenizer
) -> dict[str, Any]:
    return {
        "keys": len(keys),
        "key_type": "int" if keys.integer else "str",
        "first": keys[:5],
        "tokens": None if counts is None else int(counts.sum()),
        "tokenizer": tokenizer.splitter.name,
        "lowercase": tokenizer.lowercase,
    }
