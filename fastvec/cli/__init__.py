"""The `fastvec` command: a thin layer over the library's own calls."""

import argparse
import gc
import importlib
import io
import json
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from functools import partial
from typing import Any, NoReturn, TextIO

import fastvec
from fastvec.cli.c_tool import parse_c_tool_flags
from fastvec.cli.common import output_identity, print_diagnostic
from fastvec.core.formatting import printable, tab_separated_tables
from fastvec.core.threads import ThreadLimit
from fastvec.io.paths import identity

# These are reported in one line, without a traceback.
USER_ERRORS = (ValueError, RuntimeError, TypeError, KeyError, OSError, ImportError, MemoryError)
# The commands of each module of this package. Only the module that is needed gets imported.
COMMANDS = {
    "demo": ["demo"],
    "train": ["train"],
    "queries": ["similar", "analogy"],
    "embed": ["embed"],
    "indexes": ["index", "search", "duplicates"],
    "classify": ["classify"],
    "evaluate": ["evaluate"],
    "compare": ["compare"],
    "language_model": ["perplexity", "predict"],
    "files": ["debias", "convert", "info"],
    "plot": ["plot", "map"],
    "reduce": ["reduce"],
    "fasttext": ["fasttext"],
}
OUTPUT_OPTIONS = ["output", "view_output", "save_model", "save_vocab"]  # those that name a file
FRAME_SLOTS = 1 << 15
GC_THRESHOLD = 1_000_000  # new objects between two runs of the garbage collector
# The exit statuses of a program that SIGINT or SIGPIPE ends.
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class OneLineErrorParser(argparse.ArgumentParser):
    """An argument parser that reports wrong usage in one line, without the usage message."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # argparse checks each new argument with a formatter. One that has to find the terminal's
        # width imports `shutil`, and with it every compressor.
        options["formatter_class"] = partial(argparse.HelpFormatter, width=80)
        super().__init__(*arguments, **options)

    def format_help(self) -> str:
        self.formatter_class = argparse.HelpFormatter
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see {self.prog} --help)\n")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        print(end="", flush=True)  # If the reader of --help has gone, it shows now and not at exit.
        super().exit(status, message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, or else in `sys.argv`, and return its exit status.

    Only in the second case, where the process exists for this command, is any global state changed.
    """
    if argv is not None:
        return _run_command(list(argv))
    # Run the garbage collector seldom, and not at exit. Imports make many objects and no garbage,
    # and scanning them takes a tenth to a fifth of a short command's time.
    gc.set_threshold(GC_THRESHOLD)
    # Ask for a large frame, which leaves room for all later ones in the same block of Python's
    # stack. Otherwise a call at a block's edge maps and unmaps another block, and importing SciPy
    # makes ten thousand such calls.
    _run_command.__code__ = _run_command.__code__.replace(co_stacksize=FRAME_SLOTS)
    status = _run_command(sys.argv[1:])
    if status == EXIT_BROKEN_PIPE:  # Discard unwritten output, or Python complains of it at exit.
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), sys.stdout.fileno())
    gc.freeze()
    return status


def _build_parser(argv: list[str]) -> OneLineErrorParser:
    """Return a parser for the command that `argv` starts with, or for all if it names none."""
    parser = OneLineErrorParser("fastvec", description=(fastvec.__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=f"fastvec {fastvec.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    needed_modules = [module for module, names in COMMANDS.items() if argv and argv[0] in names]
    for module in needed_modules or COMMANDS:
        importlib.import_module(f"{__name__}.{module}").register(commands)
    if needed_modules == ["reduce"]:
        from fastvec.cli.reduce import add_model_options

        add_model_options(commands.choices["reduce"], argv)
    return parser


def _parse_arguments(argv: list[str]) -> argparse.Namespace:
    args, unknown = _build_parser(argv).parse_known_args(argv)
    if unknown:  # The command's own parser reports them, so the message points to its help.
        args.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _run_command(argv: list[str]) -> int:
    """Parse and run a command, print its report or its error, and return the exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print_diagnostic("warning", message)
            args = parse_c_tool_flags(argv) or _parse_arguments(argv)
            report_stream, diagnostic_stream = _message_streams(args)
            n_jobs = vars(args).get("n_jobs")
            with (
                ThreadLimit(-1 if n_jobs is None else n_jobs),  # for reading and writing too
                redirect_stdout(report_stream),
                redirect_stderr(diagnostic_stream),
                tab_separated_tables(not (report_stream and report_stream.isatty())),
                _logging_to(diagnostic_stream) if args.verbose else nullcontext(),
            ):
                report = args.run(args)
        if report is not None and (args.json or report.text):
            text = json.dumps(report.data) if args.json else report.text
            print(text, file=report_stream, flush=True)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return EXIT_BROKEN_PIPE
    except USER_ERRORS as error:
        print_diagnostic("error", error)
        return 1
    return 0


def _message_streams(args: argparse.Namespace) -> tuple[TextIO, TextIO]:
    """Return the streams for the report, and for warnings and the log.

    Neither is a stream that receives an output file. If stdout does, the report goes to stderr,
    and if stderr does, whatever would go there is dropped.
    """
    output_paths = filter(None, map(vars(args).get, OUTPUT_OPTIONS))
    outputs = set(map(output_identity, output_paths)) - {None}

    def receives_output(stream: TextIO | None) -> bool:
        with suppress(io.UnsupportedOperation):  # A stream in memory has no file descriptor.
            return stream is not None and identity(stream.fileno()) in outputs
        return False

    diagnostic_stream = io.StringIO() if receives_output(sys.stderr) else sys.stderr
    report_stream = diagnostic_stream if receives_output(sys.stdout) else sys.stdout
    return report_stream, diagnostic_stream


@contextmanager
def _logging_to(stream: TextIO) -> Iterator[None]:
    """Send the `fastvec` logger's records, from INFO up, to `stream` during a `with` block."""
    import logging  # A command without --verbose need not import it.

    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("fastvec: %(message)s"))
    logger = logging.getLogger("fastvec")
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        logger.removeHandler(handler)
