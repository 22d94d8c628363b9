"""The `fastvec` command: a thin layer over the library's own calls."""

import argparse
import gc
import importlib
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import NoReturn, TextIO

import fastvec
from fastvec.cli import c_tool
from fastvec.cli.common import output_identity
from fastvec.core.formatting import printable
from fastvec.core.threads import ThreadLimit
from fastvec.io.paths import identity

USER_ERRORS = (ValueError, RuntimeError, TypeError, KeyError, OSError, ImportError, MemoryError)
# Each module's commands. Only the one that is asked for is imported.
COMMANDS = {
    "demo": ["demo"],
    "train": ["train"],
    "queries": ["similar", "analogy", "evaluate"],
    "language_model": ["perplexity", "predict"],
    "files": ["debias", "convert", "info"],
    "plot": ["plot"],
    "reduce": ["reduce"],
}
OUTPUT_OPTIONS = ["output", "view_output", "save_model", "save_vocab"]
OBJECTS_PER_COLLECTION = 1_000_000
BROKEN_PIPE = 141  # the status of a program that SIGPIPE ends


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command: the given one, or else this process's own."""
    if argv is not None:
        return _run(list(argv))
    # Imports make many objects and no garbage. Looking for some, as they go on and again at exit,
    # would take a fifth of a short command's time.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    status = _run(sys.argv[1:])
    if status == BROKEN_PIPE:  # Python would complain as it flushes the output at exit
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
    gc.freeze()
    return status


def _parser(words: list[str]) -> Parser:
    parser = Parser("fastvec", description=fastvec.__doc__)
    parser.add_argument("--version", action="version", version=f"fastvec {fastvec.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    asked = [name for name, own in COMMANDS.items() if words and words[0] in own]
    for name in asked or COMMANDS:
        importlib.import_module(f"{__name__}.{name}").register(commands)
    if asked == ["reduce"]:
        from fastvec.cli.reduce import add_model_options

        add_model_options(commands.choices["reduce"], words)
    return parser


def _run(words: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            words = c_tool.translate(words)
            args, unknown = _parser(words).parse_known_args(words)
            if unknown:
                args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
            for_results, for_warnings = _message_streams(args)
            n_jobs = vars(args).get("n_jobs")
            limit = ThreadLimit(-1 if n_jobs is None else n_jobs)  # for reading and writing too
            with limit, redirect_stdout(for_results), redirect_stderr(for_warnings):
                data, text = args.run(args)
        if args.json or text:
            print(json.dumps(data) if args.json else text, file=for_results, flush=True)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has all that it wants
        return BROKEN_PIPE
    except USER_ERRORS as error:
        _say("error", error)
        return 1
    return 0


def _message_streams(args: argparse.Namespace) -> tuple[TextIO, TextIO]:
    """Return where to print results and warnings: never into a stream that receives a file."""
    named = filter(None, map(vars(args).get, OUTPUT_OPTIONS))
    outputs = set(map(output_identity, named)) - {None}

    def is_output(stream: TextIO | None) -> bool:
        with suppress(io.UnsupportedOperation):  # the stream is in memory
            return stream is not None and identity(stream.fileno()) in outputs
        return False

    for_warnings = io.StringIO() if is_output(sys.stderr) else sys.stderr
    return for_warnings if is_output(sys.stdout) else sys.stdout, for_warnings


def _say(kind: str, message: object) -> None:
    print(f"fastvec: {kind}: {printable(message)}", file=sys.stderr)
