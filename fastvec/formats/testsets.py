"""Analogy questions and scored word pairs, as text files."""

import math
import re
import unicodedata
from collections import defaultdict

from fastvec.core.csv_cells import read_rows
from fastvec.core.files import PathLike, open_single

DELIMITERS = ["\t", ",", ";", "|", " "]
MAX_TITLE_LINES = 5
OPENS_SECTION = ":", '":'
NO_COLUMN_NAME = re.compile(r"\b\d|^[-+]?(nan|inf|infinity|n/?a|null|none|#.*|\W*)$", re.IGNORECASE)


def read_analogies(path: PathLike) -> dict[str, list[str]]:
    """Return each section's words, four to a question.

    A list or tuple for each line would keep the garbage collector busy for longer than the search.
    """
    name, lines = _read_lines(path)
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    first_section = next((n for n, line in lines.items() if line.startswith(OPENS_SECTION)), 0)
    for number, line in lines.items():
        if line.startswith(OPENS_SECTION):
            section = line.strip('"')[1:].strip(' \t,;"')
            continue
        words = line.split()
        if len(words) != 4:
            splits = (_split(line, delimiter) for delimiter in DELIMITERS)
            words = next((fields for fields in splits if len(fields) == 4), words)
        if len(words) == 4:
            if number < first_section:
                raise ValueError(
                    f"line {number} of {name} is above the first section; begin a title with #"
                )
            sections[section] += words
        elif sections or not number < first_section <= MAX_TITLE_LINES + 1:  # else it is a title
            raise ValueError(
                f"line {number} of {name} is not four words or ': section': {line!r:.80}"
            )
    if not sections:
        raise ValueError(f"{name} holds no analogy questions")
    return dict(sections)


def read_pairs(path: PathLike) -> list[tuple[str, str, float]]:
    """Return each line's two words and score. Only a title and a header may lack them."""
    name, lines = _read_lines(path)
    pairs: list[tuple[str, str, float]] = []
    for place, (number, line) in enumerate(lines.items()):
        pair = next(filter(None, (_as_pair(_split(line, d)) for d in DELIMITERS)), None)
        if pair:
            pairs.append(pair)
        elif (
            pairs
            or place >= MAX_TITLE_LINES
            or _is_broken_pair(line, next(reversed(lines.values())))
        ):
            raise ValueError(f"line {number} of {name} is not two words and a score: {line!r:.80}")
    if not pairs:
        raise ValueError(f"{name} holds no line with two words and a score")
    return pairs


def holds_analogies(path: PathLike) -> bool:
    """Tell the two kinds of file apart."""
    lines = list(_read_lines(path)[1].values())[-3:]
    return not any(_as_pair(_split(line, d)) for line in lines for d in DELIMITERS)


def _read_lines(path: PathLike) -> tuple[str, dict[int, str]]:
    with open_single(path) as (name, file):
        try:
            text = unicodedata.normalize("NFC", file.read().decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not UTF-8 ({error}); save it as UTF-8") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return name, {n: line for n, line in lines if line.strip(',;|"') and line[0] != "#"}


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(read_rows([line], delimiter))
    return [cell.strip() for cell in cells if cell.strip()]


def _is_broken_pair(line: str, sample: str) -> bool:
    """Tell a pair with a missing or wrong score from a title or header, given a good line."""
    delimiter = next((d for d in DELIMITERS if _as_pair(_split(sample, d))), " ")
    fields = _split(line, delimiter)
    if len(fields) == 2:
        return delimiter != " " and " " not in "".join(fields)
    is_header = len(fields) != 3 or "word" in fields[0].lower()
    return not is_header and delimiter != " " and bool(NO_COLUMN_NAME.search(fields[2]))


def _as_pair(fields: list[str]) -> tuple[str, str, float] | None:
    try:
        first, second, score = fields
        value = float(score.replace(",", "."))  # a scale of scores has no thousands to mark
    except ValueError:
        return None
    return (first, second, value) if math.isfinite(value) else None
