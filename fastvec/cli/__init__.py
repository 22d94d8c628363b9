"""The `fastvec` command: a thin layer over the library's own calls."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import fastvec
from fastvec.cli import c_tool, demo, files, language, pictures, queries, reduce, train
from fastvec.core.tables import printable

USER_ERRORS = (ValueError, RuntimeError, TypeError, KeyError, OSError, ImportError, MemoryError)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("fastvec", description=fastvec.__doc__)
    parser.add_argument("--version", action="version", version=f"fastvec {fastvec.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, train, queries, language, files, pictures):
        module.register(commands)
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            reduce.register(commands, words)
            args, unknown = parser.parse_known_args(c_tool.translate(words))
            if unknown:
                args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
            data, text = args.run(args)
        if args.json or text:
            print(json.dumps(data) if args.json else text, flush=True)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader has all that it wants; stop Python complaining at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except USER_ERRORS as error:
        _say("error", error)
        return 1
    return 0


def _say(kind: str, message: object) -> None:
    print(f"fastvec: {kind}: {printable(message)}", file=sys.stderr)
