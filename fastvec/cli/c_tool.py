"""The flags of the original word2vec program, so that its scripts run under fastvec's name."""

from __future__ import annotations

import re
import time
from argparse import Namespace
from typing import TYPE_CHECKING

import fastvec as fv
from fastvec.cli.common import (
    CommandReport,
    check_file_outputs,
    progress_option,
    source_files,
)
from fastvec.core.formatting import printable
from fastvec.core.threads import count_threads

if TYPE_CHECKING:
    from fastvec.core.keys import Keys

FILE_FLAGS = ["-train", "-output", "-save-vocab", "-read-vocab"]
# The other flags, with the C tool's defaults. It takes an -alpha of 0.05 for CBOW, as fastvec does.
INTEGER_FLAGS = {
    "-size": 100,
    "-window": 5,
    "-negative": 5,
    "-iter": 5,
    "-min-count": 5,
    "-cbow": 1,
    "-hs": 0,
    "-binary": 0,
    "-debug": 2,
    "-classes": 0,
    "-threads": 12,
}
FLOAT_FLAGS = {"-sample": 1e-3, "-alpha": None}
ALL_FLAGS = {*FILE_FLAGS, *INTEGER_FLAGS, *FLOAT_FLAGS}


def parse_c_tool_flags(argv: list[str]) -> Namespace | None:
    """Return the command that arguments in the C tool's style describe, or None for any others."""
    arguments = argv[1:] if argv[:1] == ["train"] else argv
    starts_with_flag = arguments and re.fullmatch(r"-[a-z][a-z-]+", arguments[0])
    if not starts_with_flag or not ALL_FLAGS.intersection(arguments):
        return None
    values = dict.fromkeys(FILE_FLAGS) | INTEGER_FLAGS | FLOAT_FLAGS | _parse_flags(arguments)
    args = Namespace(**{flag[1:].replace("-", "_"): value for flag, value in values.items()})
    if not args.train:
        raise ValueError("-train is required")
    if not args.output and not args.save_vocab:
        raise ValueError("-output or -save-vocab is required")
    if args.output and args.hs and args.negative:
        raise ValueError("-hs 1 together with negative sampling is not supported; add -negative 0")
    n_jobs = min(args.threads, count_threads(-1))
    vars(args).update(run=_run, n_jobs=n_jobs, quiet=args.debug < 2, json=False, verbose=False)
    return args


def _parse_flags(arguments: list[str]) -> dict[str, str | float]:
    """Return each flag's value, from arguments that alternate between flags and values.

    Of a repeated flag the first value counts, as in the C tool.
    """
    for flag in arguments[::2]:
        if flag not in ALL_FLAGS:
            raise ValueError(f"{flag} is not supported among the C tool's flags")
    if len(arguments) % 2:
        raise ValueError(f"{arguments[-1]} needs a value")
    values: dict[str, str | float] = {}
    for flag, text in zip(arguments[::2], arguments[1::2], strict=True):
        values.setdefault(flag, _parse_value(flag, text))
    return values


def _parse_value(flag: str, text: str) -> str | float:
    if flag in INTEGER_FLAGS:
        if not text.isdecimal():
            raise ValueError(f"{flag} needs a whole number; got {text!r}")
        return int(text)
    try:
        return float(text) if flag in FLOAT_FLAGS else text
    except ValueError:
        raise ValueError(f"{flag} needs a number; got {text!r}") from None


def _run(args: Namespace) -> CommandReport:
    """Find or read the vocabulary, and train on the text if there is an -output."""
    from fastvec.cli.train import report_trained_vectors, save_vocabulary
    from fastvec.text.corpus import c_tool

    start = time.perf_counter()
    model = _make_model(args) if args.output else None
    files = source_files(args.train)
    check_file_outputs([*files, args.read_vocab], [args.output, args.save_vocab])
    listed = c_tool.read_vocabulary(args.read_vocab) if args.read_vocab else None
    text = c_tool.read_text(files, progress_option(args))
    vocabulary = c_tool.sort_vocabulary(text.counts if listed is None else listed, args.min_count)
    keys = c_tool.to_keys(vocabulary)
    if model is None:
        report = CommandReport(None, f"wrote {len(keys):,} words to {printable(args.save_vocab)}")
    else:
        corpus = c_tool.to_corpus(text, vocabulary)
        if len(corpus.keys) < 2:
            raise ValueError(
                f"training needs two words, and {args.train} has {len(corpus.keys)} of those that "
                f"{args.read_vocab or 'it'} counts at least -min-count {args.min_count} times"
            )
        vectors = _with_all_keys(model.fit(corpus).vectors_, keys)
        if args.classes:
            report = _save_classes(vectors, args)
        else:
            vectors.save(args.output, "binary" if args.binary else "text")
            report = report_trained_vectors(vectors, args.output, corpus.n_tokens, start)
    if args.save_vocab:
        save_vocabulary(keys, vocabulary.values(), args.save_vocab)
    return report


def _make_model(args: Namespace) -> fv.Word2Vec:
    """Return a trainer with checked options, for a text that has lost its rare words already."""
    model = fv.Word2Vec(
        args.size,
        architecture="cbow" if args.cbow else "skipgram",
        objective="hierarchical" if args.hs else "negative",
        window=args.window,
        negatives=args.negative,
        subsample=args.sample,
        epochs=args.iter,
        learning_rate=args.alpha,
        min_count=1,
        n_jobs=args.n_jobs,
        progress=progress_option(args),
    )
    model._check_options()
    return model


def _save_classes(vectors: fv.Vectors, args: Namespace) -> CommandReport:
    """Cluster the words by cosine, and write a line of "word class" for each.

    As in the C tool, a long vector pulls its centre harder, and classes may outnumber the words.
    """
    import numpy as np

    from fastvec.cli.train import save_vocabulary

    n_classes = min(args.classes, len(vectors))
    model = fv.KMeans(n_classes, spherical=True, random_state=0, n_jobs=args.n_jobs)
    lengths = np.linalg.norm(vectors.matrix, axis=1)
    classes = model.fit_predict(vectors.matrix, sample_weight=lengths)
    save_vocabulary(vectors.keys(), classes.tolist(), args.output)
    text = f"wrote {len(vectors):,} words in {n_classes:,} classes to {printable(args.output)}"
    return CommandReport(None, text)


def _with_all_keys(trained: fv.Vectors, keys: Keys) -> fv.Vectors:
    """Return a row for each key, in their order. Untrained ones are the C tool's random start.

    Its programs divide each row by its length, and take row 0, `</s>`, for "not found".
    """
    import numpy as np  # Every command imports this module, and NumPy must wait for `main`.

    from fastvec.vectors.internal import wrap_vectors

    matrix = np.random.default_rng(0).random((len(keys), trained.dim), np.float32)
    matrix -= 0.5
    matrix /= trained.dim
    matrix[keys.find(trained.keys())] = trained.matrix
    return wrap_vectors(keys, matrix)
