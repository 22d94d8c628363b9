"""Test sets of analogies and of scored word pairs, from files, folders, tables and lists."""

import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from fastvec.analysis.evaluate.columns import ANALOGIES_HINT, Columns, SetTable
from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.io.csv_cells import NUMBER
from fastvec.io.files import is_hidden, uncompressed_suffix
from fastvec.io.paths import PathLike
from fastvec.io.tables.header import MISSING
from fastvec.io.tables.opening import read_rows
from fastvec.io.tables.recognition import is_missing, is_table
from fastvec.io.tables.rows import Row, trimmed, usual_width

MAX_BATS_PAIRS = 1000  # in one file, whose questions are as many as their square
COMMENT = lazy_pattern(r"#+(\s|$)")  # Any other row that begins with # may hold a hashtag.
EMOTICON = lazy_pattern(r":([^\w\s]\S?|\w|\S+:)")  # such as :) or :D or :smile:
ALTERNATIVES = lazy_pattern(r"[^/]+(/[^/]*)+")
BAD_SCORE = lazy_pattern(r"^[-+]?\.?\d|^#|\d[.,]\d")  # meant as a score, and not as a column's name
NOTES = lazy_pattern(
    r"readme|licen[sc]e|copying", re.IGNORECASE
)  # files beside the sets in a folder

SetSource = PathLike | Iterable[Any]
"""A file, folder or URL, a table, or rows in memory."""


class PairSet(NamedTuple):
    """Scored pairs. `words` is flat, with two for each score."""

    name: str
    words: list[str]
    scores: list[float]


class AnalogySet(NamedTuple):
    """The words of each section, as one flat list with four to a question.

    A list or tuple for each question would keep the garbage collector busy for longer than the
    search takes. `right_answers` reads the fourth word.
    """

    name: str
    sections: dict[str, list[str]]
    may_be_pairs: bool = False  # whether the rows have numbers, which could be scores


class _Lines(NamedTuple):
    """A source's rows as a table, and the name of the section that begins at each line number."""

    table: SetTable
    section_starts: dict[int, str]
    is_text: bool  # Only text has titles, and comments that begin with #.


def right_answers(cell: str) -> list[str]:
    """Return the words that count as right: the cell, and its parts if it is like "oxen/oxes"."""
    return [cell, *filter(None, cell.split("/"))] if ALTERNATIVES.fullmatch(cell) else [cell]


def read_test_set(path: PathLike, columns: Columns, encoding: str) -> PairSet | AnalogySet:
    """Read a file or folder as the kind of set that it holds."""
    if _files_in_folder(path):
        return read_analogies(path, columns, encoding)
    lines = _read_lines(
        path, columns, encoding, "analogy questions, and no line with two words and a score"
    )
    is_analogies = lines.table.holds_analogies or (lines.section_starts and columns is None)
    return _to_analogies(lines) if is_analogies else _to_pairs(lines)


def read_pairs(source: SetSource, columns: Columns, encoding: str) -> PairSet:
    """Read two words and a score from each row. Only titles and a header may lack them."""
    if isinstance(source, PairSet):
        return source
    if _files_in_folder(source):
        raise ValueError(
            f"{source} is a folder; scored pairs are read from one file{ANALOGIES_HINT}"
        )
    return _to_pairs(_read_lines(source, columns, encoding, "line with two words and a score"))


def read_analogies(source: SetSource, columns: Columns, encoding: str) -> AnalogySet:
    """Read questions, or make them of BATS's pairs. Each part of a folder or dict is a section."""
    if isinstance(source, AnalogySet):
        return source
    parts = source if isinstance(source, Mapping) else _files_in_folder(source)
    if not parts:
        return _to_analogies(_read_lines(source, columns, encoding, "analogy questions"))
    sections = {}
    for part_name, part in parts.items():
        for name, words in read_analogies(part, columns, encoding).sections.items():
            sections[f"{part_name}/{name}" if name else str(part_name)] = words
    return AnalogySet("the sections" if source is parts else str(source), sections)


def _files_in_folder(source: object) -> dict[str, Path]:
    """Return the text files below a folder, by name without suffix. Other sources have none."""
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(os.path.expanduser(source)):
        return {}
    folder = Path(source).expanduser()
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if uncompressed_suffix(path.name) in (".txt", ".tsv", ".csv")
        and not is_hidden(str(path.relative_to(folder)))
        and not NOTES.match(path.name)
    ]
    by_stem = {path.stem: path for path in paths}
    if len(by_stem) == len(paths):
        return by_stem
    return {str(path.relative_to(folder)): path for path in paths}


def _read_rows(source: Any, encoding: str = "utf-8") -> tuple[str, list[Row], bool]:
    """Return a source's name, its rows that are not empty, and whether they are lines of text."""
    if isinstance(source, str | os.PathLike) or is_table(source) or hasattr(source, "read"):
        name, rows = read_rows(source, encoding=encoding)
        return name, rows, bool(rows) and rows[0].line > 0
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise TypeError(f"a test set is a file, a table or a list of rows; got {source!r:.60}")
    items = list(source)
    if items and all(isinstance(item, str) for item in items):
        return "the list", _read_rows(io.StringIO("\n".join(map(str.rstrip, items))))[1], True
    rows = []
    if items and isinstance(items[0], Mapping):  # records, whose keys name the columns
        rows.append(Row(0, list(map(str, items[0]))))
        items = [[item.get(key) for key in items[0]] for item in items]
    for number, item in enumerate(items, 1):
        if isinstance(item, str) or not isinstance(item, Iterable):
            raise TypeError(f"row {number} of the list must be a list or tuple; got {item!r:.60}")
        rows.append(Row(number, list(map(_to_cell, item))))
    return "the list", [row for row in rows if any(row.cells)], False


def _to_cell(value: object) -> str:
    """Return a value in memory as a file would hold it, with slashes between several answers."""
    if isinstance(value, list | tuple | set):
        return "/".join(map(str, value))
    return "" if is_missing(value) else str(value)


def _read_lines(source: SetSource, columns: Columns, encoding: str, wanted: str) -> _Lines:
    """Read a source, and set its comments and section lines aside. `wanted` is for the error."""
    if columns is not None:
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            raise TypeError(f"columns must be a list of names or positions; got {columns!r:.60}")
        columns = list(columns)
    name, rows, is_text = _read_rows(source, encoding)
    section_starts = {}
    if is_text:
        rows = _split_at_other_spaces(rows)
        section_starts = {row.line: _section_name(row) for row in rows if _is_section(row.cells)}
        rows = [row for row in rows if row.line not in section_starts]
        rows = _without_comments(rows)
    if not any(row.line for row in rows):
        raise ValueError(f"{name} holds no {wanted}")
    if is_text and columns is None:
        rows = _without_padding(rows)
    return _Lines(SetTable(name, rows, columns), section_starts, is_text)


def _split_at_other_spaces(rows: list[Row]) -> list[Row]:
    """Split rows at the spaces that the table reader does not take for the separator.

    Those are spaces beyond ASCII, and spaces beside one tab or beside a score's decimal comma.
    """
    later = [row.cells for row in rows[len(rows) // 2 :] if len(row.cells) == 2]
    is_mixed = usual_width([row.cells for row in rows]) == 2 and all(" " in c[0] for c in later)
    split = []
    for row in rows:
        first = row.cells[0]
        if is_mixed:
            has_decimal_comma = first[-1:].isdecimal() and row.cells[-1].isdecimal()
            row = Row(row.line, ("," if has_decimal_comma else " ").join(row.cells).split())
        elif len(row.cells) == 1 and " " not in first:
            row = Row(row.line, first.split())
        split.append(row)
    return [row for row in split if row.cells]


def _is_section(cells: list[str]) -> bool:
    """Return whether a row is `: name`, and not an item that begins with an emoticon."""
    return cells[0].startswith(":") and not (
        len(trimmed(cells)) > 2 and EMOTICON.fullmatch(cells[0])
    )


def _section_name(row: Row) -> str:
    return " ".join(filter(None, row.cells))[1:].strip()


def _without_comments(rows: list[Row]) -> list[Row]:
    """Drop the rows that begin with "# ", and those that begin with "#word" and are too short."""
    plain = [row.cells for row in rows if not row.cells[0].startswith("#")]
    width = min(3, usual_width(plain) or 3)
    return [
        row
        for row in rows
        if not row.cells[0].startswith("#")
        or not (COMMENT.match(row.cells[0]) or len(trimmed(row.cells)) < width)
    ]


def _without_padding(rows: list[Row]) -> list[Row]:
    """Drop the empty cells of a table whose columns are lined up by varying numbers of tabs."""
    later = [trimmed(row.cells) for row in rows[len(rows) // 2 :]]
    n_filled = {len(cells) - cells.count("") for cells in later}
    if len(n_filled) > 1 or len(set(map(len, later))) == 1:
        return rows
    return [Row(row.line, list(filter(None, row.cells))) for row in rows]


def _select(lines: _Lines, row: Row, positions: list[int]) -> list[str] | None:
    """Return a row's cells at these positions, or None if it lacks one or has too many."""
    cells = row.cells
    width = max(lines.table.width, len(lines.table.names or ()), max(positions) + 1)
    if len(cells) <= max(positions) or any(cells[width:]):
        return None
    selected = [cells[i] for i in positions]
    return selected if all(selected) else None


def _check_is_comment(lines: _Lines, row: Row, wanted: str) -> None:
    """Raise the error for a row that is no item, unless the row begins with #."""
    if not (lines.is_text and row.cells[0].startswith("#")):
        unit = "line" if lines.is_text else "row"
        raise ValueError(
            f"{unit} {row.line} of {lines.table.name} is not {wanted}: {row.cells!r:.80}"
        )


def _to_pairs(lines: _Lines) -> PairSet:
    """Return the pairs, or raise an error for the first row that should be one and is not."""
    table = lines.table
    positions = table.pair_columns()
    wanted = "two words and a score"
    if lines.section_starts:
        line = min(lines.section_starts)
        raise ValueError(f"line {line} of {table.name} is not {wanted}{ANALOGIES_HINT}")
    for row in table.rows[: table.start - table.has_known_header]:
        if not lines.is_text or _is_broken_pair(row, positions, table):
            _check_is_comment(lines, row, wanted)
    pairs = PairSet(table.name, [], [])
    for row in table.rows[table.start :]:
        cells = _select(lines, row, positions)
        if cells and math.isfinite(score := _parse_score(cells[2])):
            pairs.words.extend(cells[:2])
            pairs.scores.append(score)
        elif row.cells != table.names:
            _check_is_comment(lines, row, wanted)
    if not pairs.scores:
        raise ValueError(f"{table.name} holds no line with {wanted}")
    log_info("read %d scored pairs of words from the columns %s", len(pairs.scores), positions)
    return pairs


def _parse_score(cell: str) -> float:
    """Return a cell's number, in which a comma marks decimals, or else NaN."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan


def _is_broken_pair(row: Row, positions: list[int], table: SetTable) -> bool:
    """Return whether a row above the first item is a pair, and not a title or header."""
    padded = row.cells + [""] * table.width
    first, second, score = (padded[i] for i in positions)
    if not first or not second or len(trimmed(row.cells)) > table.width:
        return False
    if len(row.cells) <= positions[2]:  # Two words alone are a title if they have a capital.
        return len(row.cells) == 2 and (first + second).islower()
    return bool(MISSING.fullmatch(score) or BAD_SCORE.search(score))


def _to_analogies(lines: _Lines) -> AnalogySet:
    """Return the questions, or raise an error for the first row that should be one and is not."""
    table = lines.table
    positions = table.analogy_columns(bool(lines.section_starts))
    wanted = "two words" if len(positions) == 2 else "four words or ': section'"
    starts = sorted(lines.section_starts, reverse=True)
    first_section = min(starts, default=0)
    above = table.rows[: table.start - bool(table.names)]
    # A title lies above the first section, or else is a single cell. Other rows must be items.
    misfits = [row for row in above if row.line > first_section and len(trimmed(row.cells)) > 1]
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    for row in misfits + table.rows[table.start :]:
        while starts and starts[-1] < row.line:
            section = lines.section_starts[starts.pop()]
        cells = _select(lines, row, positions)
        if cells is None:
            _check_is_comment(lines, row, wanted)
        elif row.line < first_section:
            _check_is_comment(lines, row, "below the first section; begin a title with #")
        elif row.cells != table.names:
            sections[cells.pop() if len(cells) == 5 else section] += cells
    if len(positions) == 2:
        sections = {name: _pair_up(table.name, words) for name, words in sections.items()}
    if not sections:
        raise ValueError(f"{table.name} holds no analogy questions")
    log_info("read %d analogy questions", sum(map(len, sections.values())) // 4)
    return AnalogySet(
        table.name, dict(sections), not (lines.section_starts or table.holds_analogies)
    )


def _pair_up(name: str, words: list[str]) -> list[str]:
    """Return a question for every two of BATS's pairs. The example's first answer is its b."""
    if not 2 <= len(words) // 2 <= MAX_BATS_PAIRS:
        raise ValueError(
            f"{name} has two columns, as BATS does, and then needs from 2 to {MAX_BATS_PAIRS:,} "
            f"pairs to make analogies of; it has {len(words) // 2:,}"
        )
    questions: list[str] = []
    for (a, b), (c, d) in permutations(zip(words[::2], words[1::2], strict=True), 2):
        questions += a, b.partition("/")[0] or b, c, d
    return questions
