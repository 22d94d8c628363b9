"""Commands that describe or rewrite a file of vectors."""

import json
from argparse import Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import (
    FORMAT_HELP,
    Output,
    add_command,
    add_vectors,
    as_keys,
    check_outputs,
    open_vectors,
    saved,
)
from fastvec.core.formatting import printable
from fastvec.vectors.internal import storage_name, subwords_of, tokenizer_of


def register(commands: Any) -> None:
    parser = add_command(commands, debias)
    add_vectors(parser)
    parser.add_argument("output")
    parser.add_argument("--format", help=FORMAT_HELP)
    sets: dict[str, Any] = {"nargs": 2, "action": "append", "metavar": "WORD"}
    parser.add_argument("--pair", **sets, required=True, help="such as: woman man; may be repeated")
    parser.add_argument("--equal", **sets, default=[], help="a further pair to equalise")
    parser.add_argument("--keep", metavar="FILE", help="words not to neutralise, one to a line")
    parser.add_argument("--neutral", metavar="FILE", help="the only words to neutralise")
    parser.add_argument("--method", default="mean", help="mean (default) or pca")

    parser = add_command(commands, convert)
    add_vectors(parser)
    parser.add_argument("output")
    parser.add_argument("--format", help=FORMAT_HELP)
    parser.add_argument("--dtype", choices=["float32", "float16"], help="how values are stored")

    add_command(commands, info).add_argument("file", help="vectors, or anything saved as .fv")


def debias(args: Namespace) -> Output:
    """Remove a direction of bias, and report the change."""
    from fastvec.text.tokenizer import read_word_list

    check_outputs(args, [args.vectors, args.keep, args.neutral])
    before = open_vectors(args.vectors, args.limit, verify=True)
    pairs, equal = ([as_keys(before, pair) for pair in sets] for sets in (args.pair, args.equal))
    keep = as_keys(before, read_word_list("--keep", args.keep))
    neutral = args.neutral and as_keys(before, read_word_list("--neutral", args.neutral))
    after = fv.bias.debias(
        before, pairs, equal=equal, keep=keep, neutral=neutral, method=args.method
    )
    defining = before.subset({word for pair in pairs for word in pair if word in before})
    axis = fv.bias.direction(defining.normalize(), pairs, method=args.method)
    spared = {*keep, *(word for pair in pairs + equal for word in pair)}
    shown = [key for key in neutral or before if key not in spared] or sorted(
        spared & before.keys()
    )
    report = fv.bias.report(before, after, shown, axis)
    after.save(args.output, args.format)
    return (report.to_dict(), "") if args.json else (None, str(report))


def convert(args: Namespace) -> Output:
    """Write vectors in another format."""
    check_outputs(args, [args.vectors])
    vectors = open_vectors(args.vectors, args.limit, verify=True)
    (vectors.astype(args.dtype) if args.dtype else vectors).save(args.output, args.format)
    return saved(vectors, args.output)


def info(args: Namespace) -> Output:
    """Describe a file, and compare it with its checksums."""
    from fastvec.io.container import has_checksums
    from fastvec.io.files import PEEK, open_single
    from fastvec.vectors.loading import load_opened

    with open_single(args.file) as (name, file):  # A pipe can be opened only once.
        checksums = "verified" if has_checksums(file.peek(PEEK)) else "none in this file"
        loaded = load_opened(fv.Vectors, name, file, verify=True)
    facts: dict[str, Any] = {"kind": type(loaded).__name__, "checksums": checksums}
    if hasattr(loaded, "embedding_"):
        facts |= {"shape": loaded.embedding_.shape, "loss": loaded.kl_divergence_}
        return _described(facts | {"options": loaded.get_params()})
    if hasattr(loaded, "get_params") and not hasattr(loaded, "vectors_"):
        facts["inputs"] = getattr(loaded, "n_features_in_", None)
        facts["outputs"] = getattr(loaded, "_n_features_out", None)
        facts["phrases"] = len(loaded.phrases_) if hasattr(loaded, "phrases_") else None
        return _described(facts | {"options": loaded.get_params()})
    if isinstance(loaded, fv.Vectors) or hasattr(loaded, "vectors_"):
        holder = getattr(loaded, "vectors_", loaded)
        keys = holder.keys()
        facts |= {"dim": holder.dim, "dtype": storage_name(holder)}
        facts["subwords"] = subwords_of(holder) is not None
        tokenizer = tokenizer_of(holder)
    else:
        holder, keys = loaded, loaded.keys
        tokenizer = loaded._tokenizer
    facts |= {"keys": len(keys), "key_type": "int" if keys.integer else "str", "first": keys[:5]}
    facts["tokens"] = None if holder.counts is None else int(holder.counts.sum())
    facts |= {"tokenizer": tokenizer.splitter.name, "lowercase": tokenizer.lowercase}
    if holder is not loaded:
        facts["options"] = loaded.get_params()
    return _described(facts)


def _described(facts: dict[str, Any]) -> Output:
    lines = [f"{name:10} {printable(value)}" for name, value in facts.items() if value is not None]
    return json.loads(json.dumps(facts, default=str)), "\n".join(lines)
