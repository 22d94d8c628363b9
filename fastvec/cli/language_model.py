"""Commands that use a saved language model."""

from argparse import Namespace
from typing import Any

import fastvec as fv
from fastvec.cli.common import SOURCES_HELP, Output, add_command, as_keys, source_files
from fastvec.core.formatting import format_table

MODEL_HELP = "a .fv file from `fastvec train --model window-lm --save-model`"


def register(commands: Any) -> None:
    parser = add_command(commands, perplexity)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("sources", nargs="+", help=SOURCES_HELP)
    parser.add_argument("--encoding", default="utf-8", help="of the text (default: utf-8)")
    parser.add_argument("--field", help="the column with the text, in JSON Lines, CSV or Parquet")

    parser = add_command(commands, predict)
    parser.add_argument("model", help=MODEL_HELP)
    parser.add_argument("words", nargs="*", help="the line so far, then any words after the gap")
    parser.add_argument("-k", type=int, default=10, help="how many to list (default: 10)")


def perplexity(args: Namespace) -> Output:
    """Measure how well a language model predicts a text."""
    from fastvec.text.sources.reading import FileName

    model = _open_model(args.model)
    files = [name for source in args.sources for name in source_files(source)]
    value = model.perplexity(map(FileName, files), encoding=args.encoding, field=args.field)
    name = "pseudo-perplexity" if model.right else "perplexity"
    return {name: value}, f"{name} {value:.2f}"


def predict(args: Namespace) -> Output:
    """List the words that a language model finds likeliest in a context."""
    model, text = _open_model(args.model), " ".join(args.words)
    words = model.vectors_
    best = model.predict(as_keys(words, text.split()) if words.keys().integer else text, args.k)
    data = [{"key": key, "probability": chance} for key, chance in best]
    return data, format_table([(key, f"{chance:.4f}") for key, chance in best])


def _open_model(path: str) -> "fv.WindowLM":
    model = fv.load(path)
    if not isinstance(model, fv.WindowLM):
        raise ValueError(f"{path} holds {type(model).__name__}; this needs {MODEL_HELP}")
    return model
