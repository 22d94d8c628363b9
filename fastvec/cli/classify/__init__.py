"""`fastvec classify train`, `test` and `predict`."""

from fastvec.cli.classify import predicting, testing, training
from fastvec.cli.common import Subparsers

SUMMARY = "Train a text classifier, test it, or label and filter texts with it."


def register(commands: Subparsers) -> None:
    parser = commands.add_parser("classify", help=SUMMARY, description=SUMMARY)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in training, testing, predicting:
        module.register(actions)
