"""Analogy questions and scored word pairs, as text files."""

import math
import re
from collections import defaultdict

from fastvec.io.csv_cells import read_rows
from fastvec.io.files import PathLike, open_single

DELIMITERS = ["\t", ",", ";", "|", " "]
MAX_TITLE_LINES = 5
OPENS_SECTION = ":", '":'
COMMENT = re.compile(r"#+(\s|$)")  # other lines that begin with # may begin with a hashtag
EMOTICON = re.compile(r":([^\w\s]\S?|\w|\S+:)")  # such as :) or :D or :smile:
NO_COLUMN_NAME = re.compile(r"\b\d|^[-+]?(nan|inf|infinity|n/?a|null|none|#.*|\W*)$", re.IGNORECASE)


def read_analogies(path: PathLike) -> dict[str, list[str]]:
    """Return each section's words, four to a question.

    A list or tuple for each line would keep the garbage collector busy for longer than the search.
    """
    name, lines = _read_lines(path)
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    first_section = next((n for n, line in lines.items() if _opens_section(line)), 0)
    for number, line in lines.items():
        if line.startswith(OPENS_SECTION) and _opens_section(line):
            section = line.strip('"')[1:].strip(' \t,;"')
            continue
        words = _question_words(line)
        if line[0] == "#" and (len(words) != 4 or number < first_section):
            continue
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
    lines = {n: line for n, line in lines.items() if line[0] != "#" or _find_pair(line)}
    for place, (number, line) in enumerate(lines.items()):
        if pair := _find_pair(line):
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
    lines = list(_read_lines(path)[1].values())
    plain = [line for line in lines if line[0] != "#"]  # the others may be comments
    return not any(map(_find_pair, plain[-3:] + lines[-3:]))


def _opens_section(line: str) -> bool:
    if not line.startswith(OPENS_SECTION):
        return False
    words = _question_words(line)
    return len(words) != 4 or not EMOTICON.fullmatch(words[0])


def _question_words(line: str) -> list[str]:
    words = line.split()
    if len(words) == 4:
        return words
    splits = (_split(line, delimiter) for delimiter in DELIMITERS)
    return next((fields for fields in splits if len(fields) == 4), words)


def _find_pair(line: str) -> tuple[str, str, float] | None:
    return next(filter(None, (_as_pair(_split(line, d)) for d in DELIMITERS)), None)


def _read_lines(path: PathLike) -> tuple[str, dict[int, str]]:
    with open_single(path) as (name, file):
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not UTF-8 ({error}); save it as UTF-8") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return name, {n: line for n, line in lines if line.strip(',;|"') and not COMMENT.match(line)}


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
