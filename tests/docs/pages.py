"""Reads and runs the manual's code. As a program, refreshes the guides' outputs and pictures.

    python -m tests.docs.pages [tutorial] [search] ...

In the tutorial and the guides, a `text` block right after a block of code is that code's output.
It must match exactly, unless one of these notes stands on the line above it:

    <!-- varies by 0.05 -->
        The words are the same. A number may differ by 0.05, or by that share of itself if it is
        over 1. A percentage counts as a fraction.
    <!-- varies by 0.05, and in its words -->
        This is for rankings. The lines are as many, and the sorted numbers agree as above. Of the
        shown words that the code itself does not spell, at least a third come again.

A picture that such a page shows is the file of the same name that its code saves.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from fastvec.cli import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\n(?:<!-- varies by (?P<tolerance>[\d.]+)(?P<words>, and in its words)? -->\n)?"
    r"```text\n(?P<shown>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?%?(?!\w)")
MIN_SHARED_WORDS = 1 / 3


class Step(NamedTuple):
    language: str
    line: int
    code: str
    shown: str
    tolerance: float | None
    words_vary: bool


class Terminal(io.TextIOWrapper):
    """Captures output as a reader sees it, since the commands align tables only on a terminal."""

    def isatty(self):
        return True


def read_steps(text):
    return [
        Step(
            language=block["language"],
            line=text.count("\n", 0, block.start("code")) + 1,
            code=block["code"],
            shown=block["shown"] or "",
            tolerance=block["tolerance"] and float(block["tolerance"]),
            words_vary=bool(block["words"]),
        )
        for block in BLOCK.finditer(text)
    ]


STEPS = {
    page: read_steps(page.read_text("utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
GUIDES = [
    page
    for page, steps in STEPS.items()
    if steps and (page == ROOT / "docs/tutorial.md" or page.parent == ROOT / "docs/guides")
]


def run_steps(page):
    """Run a page in the current folder, and return what each step printed."""
    names = {"__name__": "__main__"}
    outputs = []
    for step in STEPS[page]:
        terminal = Terminal(io.BytesIO(), "utf-8", write_through=True)
        with contextlib.redirect_stdout(terminal):
            if step.language == "python":
                assert_is_local(step.code)
                exec(compile("\n" * (step.line - 1) + step.code, page, "exec"), names)
            else:
                lines = step.code.replace("\\\n", "")
                for command in re.findall(r"^fastvec (?!demo)(.*)", lines, re.MULTILINE):
                    assert_is_local(command)
                    assert main(shlex.split(command, comments=True)) == 0, command
        outputs.append(re.sub(r" +$", "", terminal.buffer.getvalue().decode(), flags=re.MULTILINE))
    return outputs


def assert_is_local(code):
    assert "://" not in code, "code that needs another machine belongs in a `text` block"


def numbers_in(text, is_ranking):
    """Return the numbers. Those of a ranking are sorted, and its plain digits may be words."""
    found = [x for x in NUMBER.findall(text) if not (is_ranking and x.isdigit())]
    numbers = [float(x.strip("%").replace(",", "")) / (100 if "%" in x else 1) for x in found]
    return sorted(numbers) if is_ranking else numbers


def words_in(text):
    return re.findall(r"\w[\w.]*\w|\w", NUMBER.sub("", text))


def find_difference(step, printed):
    """Return how the printed text departs from what the page allows, or None."""
    if step.tolerance is None:
        return None if printed == step.shown else "the output is not the one shown"
    if printed.count("\n") != step.shown.count("\n"):
        return "the number of lines differs"
    shown_numbers = numbers_in(step.shown, step.words_vary)
    numbers = numbers_in(printed, step.words_vary)
    if step.words_vary:
        expected = set(words_in(step.shown)) - set(words_in(step.code))
        if len(expected & set(words_in(printed))) < MIN_SHARED_WORDS * len(expected):
            return "too few of the shown words come again"
    elif words_in(printed) != words_in(step.shown):
        return "the words differ"
    if len(numbers) != len(shown_numbers):
        return "the count of numbers differs"
    for shown, number in zip(shown_numbers, numbers, strict=True):
        if abs(number - shown) > step.tolerance * max(1, abs(shown)):
            return f"{number} is too far from {shown}"
    return None


def pictures_of(page):
    return re.findall(r"\]\((?:\.\./)?images/(.*?)\)", page.read_text("utf-8"))


def with_outputs(text, outputs):
    """Return a page's text with these outputs in place of the shown ones."""
    for block, printed in reversed([*zip(BLOCK.finditer(text), outputs, strict=True)]):
        if block["shown"] is not None:
            text = text[: block.start("shown")] + printed + text[block.end("shown") :]
    return text


def refresh(page):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        outputs = run_steps(page)
        for name in pictures_of(page):
            shutil.copyfile(name, ROOT / "docs/images" / name)
        os.chdir(ROOT)
    page.write_text(with_outputs(page.read_text("utf-8"), outputs), "utf-8")


if __name__ == "__main__":
    by_name = {page.stem: page for page in GUIDES}
    for name in sys.argv[1:] or by_name:
        if name not in by_name:
            sys.exit(f"there is no guide {name!r}; choose among {', '.join(by_name)}")
        refresh(by_name[name])
        print("refreshed", by_name[name].relative_to(ROOT))
