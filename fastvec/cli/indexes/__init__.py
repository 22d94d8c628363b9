"""The commands that build, change and search an index."""

from fastvec.cli.common import Subparsers
from fastvec.cli.indexes import building, pairs, searching


def register(commands: Subparsers) -> None:
    for module in building, searching, pairs:
        module.register(commands)
