"""Commands that use a saved language model."""

from argparse import Namespace

import fastvec as fv
from fastvec.cli.common import (
    SOURCES_HELP,
    CommandReport,
    Subparsers,
    add_command,
    parse_column,
    parse_keys,
    source_files,
)
from fastvec.core.formatting import format_table

MODEL_HELP = "a .fv file from `fastvec train --model window-lm --save-model`"


def register(commands: Subparsers) -> None:
    parser = add_command(commands, perplexity)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument("--encoding", default="utf-8", help="of the text (default: utf-8)")
    parser.add_argument(
        "--field", type=parse_column, help="the column of a table that has the text"
    )

    parser = add_command(commands, predict)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("words", nargs="*", help="the line so far, then any words after the gap")
    parser.add_argument("-k", type=int, default=10, help="how many to list (default: 10)")


def perplexity(args: Namespace) -> CommandReport:
    """Measure how well a language model predicts a text."""
    from fastvec.text.sources.reading import FileName

    model = _open_language_model(args.model)
    files = [name for source in args.sources for name in source_files(source)]
    value = model.perplexity(map(FileName, files), encoding=args.encoding, field=args.field)
    name = "pseudo-perplexity" if model.right else "perplexity"
    return CommandReport({name: value}, format_table([(name, f"{value:.2f}")]))


def predict(args: Namespace) -> CommandReport:
    """List the words that a language model finds likeliest in a context."""
    model = _open_language_model(args.model)
    text = " ".join(args.words)
    vectors = model.vectors_
    context = parse_keys(vectors, text.split()) if vectors.keys().integer else text
    predictions = model.predict(context, args.k)
    data = [{"key": key, "probability": probability} for key, probability in predictions]
    rows = [(key, f"{probability:.4f}") for key, probability in predictions]
    return CommandReport(data, format_table(rows))


def _open_language_model(path: str) -> "fv.WindowLM":
    model = fv.load(path)
    if not isinstance(model, fv.WindowLM):
        raise ValueError(f"{path} holds {type(model).__name__}; this needs {MODEL_HELP}")
    return model
