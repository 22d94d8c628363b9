"""`fastvec fasttext COMMAND`: fastText's own commands, so that its scripts go on running."""

from argparse import REMAINDER, Namespace

from fastvec.cli.common import Subparsers

SUMMARY = "Run one of fastText's commands, with its own flags and output."
TRAINING_COMMANDS = ["supervised", "skipgram", "cbow", "quantize"]
QUERY_COMMANDS = ["test", "test-label", "predict", "predict-prob"]


def register(commands: Subparsers) -> None:
    parser = commands.add_parser("fasttext", help=SUMMARY, description=SUMMARY)
    parser.add_argument("command", choices=TRAINING_COMMANDS + QUERY_COMMANDS)
    parser.add_argument("arguments", nargs=REMAINDER, help="as fastText takes them; -h lists them")
    parser.set_defaults(run=_run, parser=parser, json=False, verbose=False)


def _run(args: Namespace) -> None:
    if args.command in QUERY_COMMANDS:
        from fastvec.cli.fasttext.queries import run_query

        run_query(args.command, args.arguments, type(args.parser))
    else:
        from fastvec.cli.fasttext.training import run_training

        run_training(args.command, args.arguments, type(args.parser))
