"""Skip-gram from the command line, beside the word2vec C tool and Intel's pWord2Vec."""

import subprocess
import sys
from functools import partial
from typing import Any

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, quality, timed
from benchmarks.word2vec import reviews, wiki


def programs(setup: Setup) -> dict[str, list[Any]]:
    """Return the start of each command that is at hand. All take the C tool's flags."""
    commands = {
        "pWord2Vec": setup.pword2vec and [setup.pword2vec],
        "word2vec": setup.word2vec and [setup.word2vec / "word2vec", "-cbow", "0"],
        "fastvec": [sys.executable, "-m", "fastvec", "-cbow", "0"],
    }
    return {name: command for name, command in commands.items() if command}


def training_flags(text: Any, output: Any, threads: int, dim: int, epochs: int) -> list[str]:
    values = {"train": text, "output": output, "threads": threads, "size": dim, "iter": epochs}
    values |= {"binary": 1, "debug": 0}
    return [word for name, value in values.items() for word in (f"-{name}", str(value))]


def train(command: list[Any], text: Any, setup: Setup) -> Figures:
    output = setup.scratch / "vectors.bin"
    flags = training_flags(text, output, setup.threads, 100, 5)
    with timed(children=True) as figures:
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
    return figures | quality(fv.load(output), setup.data)


def compare(setup: Setup, source: Any, without: str = "") -> dict[str, Figures]:
    text, commands = source(setup), programs(setup)
    return {
        name: measure(train, commands[name], text, setup) for name in commands if name != without
    }


CASES: dict[str, Case] = {
    "Wikipedia": partial(compare, source=wiki, without="word2vec"),
    "reviews": partial(compare, source=reviews),
}
