"""Analogy questions and scored word pairs, as text files."""

import math
import re
from collections import defaultdict

from fastvec.core.logging import log_info
from fastvec.io.csv_cells import read_rows
from fastvec.io.files import PathLike, open_single

DELIMITERS = ["\t", ",", ";", "|", " "]
MAX_TITLE_LINES = 5
SECTION_PREFIXES = ":", '":'
COMMENT = re.compile(r"#+(\s|$)")  # Any other line that begins with # may hold a hashtag.
EMOTICON = re.compile(r":([^\w\s]\S?|\w|\S+:)")  # such as :) or :D or :smile:
# A third field that is meant as a score or a missing value, and so is not the name of a column.
BAD_SCORE = re.compile(r"\b\d|^[-+]?(nan|inf|infinity|n/?a|null|none|#.*|\W*)$", re.IGNORECASE)


def read_analogies(path: PathLike) -> dict[str, list[str]]:
    """Return the words of each section's questions, as one flat list with four to a question.

    A list or tuple for each line would keep the garbage collector busy for longer than the search.
    """
    name, lines = _read_lines(path)
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    first_section = next((n for n, line in lines.items() if _is_section_header(line)), 0)
    for number, line in lines.items():
        if line.startswith(SECTION_PREFIXES) and _is_section_header(line):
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
        elif sections or not number < first_section <= MAX_TITLE_LINES + 1:  # It is not a title.
            raise ValueError(
                f"line {number} of {name} is not four words or ': section': {line!r:.80}"
            )
    if not sections:
        raise ValueError(f"{name} holds no analogy questions")
    log_info("read %d analogy questions", sum(map(len, sections.values())) // 4)
    return dict(sections)


def read_pairs(path: PathLike) -> list[tuple[str, str, float]]:
    """Return each line's two words and score. Only a title and a header may lack them."""
    name, lines = _read_lines(path)
    pairs: list[tuple[str, str, float]] = []
    lines = {n: line for n, line in lines.items() if line[0] != "#" or _find_pair(line)}
    for n_lines_before, (number, line) in enumerate(lines.items()):
        if pair := _find_pair(line):
            pairs.append(pair)
        elif (
            pairs
            or n_lines_before >= MAX_TITLE_LINES
            or _is_broken_pair(line, next(reversed(lines.values())))
        ):
            raise ValueError(f"line {number} of {name} is not two words and a score: {line!r:.80}")
    if not pairs:
        raise ValueError(f"{name} holds no line with two words and a score")
    log_info("read %d scored pairs of words", len(pairs))
    return pairs


def holds_analogies(path: PathLike) -> bool:
    """Return whether a file has analogy questions: none of its last lines is a scored pair."""
    lines = list(_read_lines(path)[1].values())
    plain = [line for line in lines if line[0] != "#"]  # The others may be comments.
    return not any(map(_find_pair, plain[-3:] + lines[-3:]))


def _is_section_header(line: str) -> bool:
    """Return whether a line is `: name`, and not a question that begins with an emoticon."""
    if not line.startswith(SECTION_PREFIXES):
        return False
    words = _question_words(line)
    return len(words) != 4 or not EMOTICON.fullmatch(words[0])


def _question_words(line: str) -> list[str]:
    """Split a line into four words by the first delimiter that can, or else at white space."""
    words = line.split()
    if len(words) == 4:
        return words
    splits = (_split_fields(line, delimiter) for delimiter in DELIMITERS)
    return next((fields for fields in splits if len(fields) == 4), words)


def _find_pair(line: str) -> tuple[str, str, float] | None:
    """Return a line's two words and score, by the first delimiter that gives them, or None."""
    return next(filter(None, (_parse_pair(_split_fields(line, d)) for d in DELIMITERS)), None)


def _read_lines(path: PathLike) -> tuple[str, dict[int, str]]:
    """Return a file's name, and its lines by their numbers, without blank lines and comments."""
    with open_single(path) as (name, file):
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not UTF-8 ({error}); save it as UTF-8") from None
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return name, {n: line for n, line in lines if line.strip(',;|"') and not COMMENT.match(line)}


def _split_fields(line: str, delimiter: str) -> list[str]:
    """Return the fields of a line that are not empty, with CSV's quoting removed."""
    cells = next(read_rows([line], delimiter))
    return [cell.strip() for cell in cells if cell.strip()]


def _is_broken_pair(line: str, good_line: str) -> bool:
    """Return whether a line is a pair with a missing or wrong score, and not a title or header.

    `good_line` is a proper pair from the same file, which shows the delimiter.
    """
    delimiter = next((d for d in DELIMITERS if _parse_pair(_split_fields(good_line, d))), " ")
    fields = _split_fields(line, delimiter)
    if len(fields) == 2:
        return delimiter != " " and " " not in "".join(fields)
    is_header = len(fields) != 3 or "word" in fields[0].lower()
    return not is_header and delimiter != " " and bool(BAD_SCORE.search(fields[2]))


def _parse_pair(fields: list[str]) -> tuple[str, str, float] | None:
    """Return three fields as two words and a finite score, or None if they are not that."""
    try:
        first, second, score = fields
        value = float(score.replace(",", "."))  # A comma in a score marks decimals.
    except ValueError:
        return None
    return (first, second, value) if math.isfinite(value) else None
