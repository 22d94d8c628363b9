"""Which columns of a test set hold its words and its scores. Where that is open, an error asks."""

import re
from collections.abc import Sequence
from functools import cached_property

from fastvec.core.patterns import lazy_pattern
from fastvec.io.csv_cells import NUMBER
from fastvec.io.tables.header import MISSING, find_number_columns
from fastvec.io.tables.recognition import ColumnKey
from fastvec.io.tables.rows import Row, trimmed, usual_width
from fastvec.io.tables.table import find_column, matching_columns

MAX_TITLE_ROWS = 5
MAX_TAGS = 50  # distinct values in a column of tags
# These patterns match a column's name in lower case, without its spaces and signs.
WORD_NAMES = [
    lazy_pattern(r"(word|term|concept)[1a]"),
    lazy_pattern(r"(word|term|concept)[2b]"),
    lazy_pattern(r"(word|term|concept)[3c]"),
    lazy_pattern(r"(word|term|concept)[4d]|target|answer|expected"),
]
SCORE_NAME = lazy_pattern(
    r"(human|gold|mean|avg|average)?(score|sim|similarity|relatedness|rating|mean|average)(score)?"
    r"|simlex(999)?|simverb(3500)?|gold|human"
)
SECTION_NAME = lazy_pattern(r"type|section|category|relation")
INDEX_NAME = lazy_pattern(r"unnamed0|index|indexlevel0|id")
TAG = lazy_pattern(
    r"[A-Z][A-Z_$-]*|[nvarj]|noun|verb|adj|adjective|adv|adverb"
)  # such as N or JJ_JJR
FRACTION = lazy_pattern(r"[-+]?\d*[.,]\d+")
ANALOGIES_HINT = "; for analogy questions, use fv.evaluate.analogies"
PAIRS_HINT = "; for scored pairs, use fv.evaluate.similarity"

Columns = Sequence[ColumnKey] | None


class SetTable:
    """The rows of a test set, without its comments and section lines.

    Attributes:
        width: the usual number of cells in a row.
        filled: the columns that are not empty.
        numbers: the columns that mostly hold numbers.
        start: the first of `rows` that lies below any titles and header.
        names: the header, or None if there is none.
        has_known_header: whether the header was told by its names, and not only by its place.
    """

    def __init__(self, name: str, rows: list[Row], columns: Columns) -> None:
        self.name = name
        self.rows = rows
        self.columns = columns
        later = [row.cells for row in rows[min(len(rows) // 2, MAX_TITLE_ROWS + 1) :]]
        self.width = usual_width([row.cells for row in rows])
        self.filled = [i for i in range(self.width) if any(any(row[i : i + 1]) for row in later)]
        self.numbers = [i for i in find_number_columns(later) if i in self.filled]
        self.has_known_header = False
        self.start, self.names = self._find_header()

    def _find_header(self) -> tuple[int, list[str] | None]:
        """Return the number of rows above the items, and the header among them."""
        top = [row.cells for row in self.rows[: MAX_TITLE_ROWS + 1]]
        for i, cells in enumerate(top):
            # Line 0 holds the names of a format that has them, such as Parquet.
            if self.rows[i].line == 0 or self._is_known_header(cells, self.rows[i + 1 :]):
                self.has_known_header = True
                return i + 1, cells
        start = next((i for i, cells in enumerate(top) if self._may_be_item(cells)), 0)
        if start and self.numbers and max(self.filled) < len(top[start - 1]) <= self.width:
            return start, [top[start - 1][0].lstrip("# "), *top[start - 1][1:]]
        return start, None

    def _is_known_header(self, cells: list[str], below: list[Row]) -> bool:
        """Return whether a row has the names in `columns`, or the usual ones, or pandas' own."""
        if len(cells) <= max(self.filled):
            return False
        if names := [column for column in self.columns or () if isinstance(column, str)]:
            return all(matching_columns(name, cells) for name in names)
        named = cells[1:] if cells[0] == "" else cells
        if named == list(map(str, range(len(named)))):
            return len(self.numbers) < len(self.filled)
        words = {cells[i] for pattern in WORD_NAMES[:2] for i in _matching(pattern, cells)}
        # Made-up keys such as word1 and word2 would occur again below.
        return len(words) == 2 and all(words.isdisjoint(row.cells) for row in below)

    def _may_be_item(self, cells: list[str]) -> bool:
        """Return whether a row is as wide as an item, and has no name above the numbers."""
        if len(trimmed(cells)) < min(len(self.filled), 3 if self.numbers else 4):
            return False
        if not self.numbers:
            return len(trimmed(cells)) <= self.width
        found = [cells[i] for i in self.numbers if i < len(cells)]
        return any(map(NUMBER.fullmatch, found)) and all(
            NUMBER.fullmatch(cell) or MISSING.fullmatch(cell) for cell in found
        )

    def _column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows[self.start :] if position < len(row.cells)]

    def _named(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i in _matching(pattern, self.names or []) if i in self.filled]

    def _named_words(self, n: int) -> list[int]:
        """Return the columns that the header names as the first `n` words, or else nothing."""
        found = [self._named(pattern) for pattern in WORD_NAMES[:n]]
        return [matches[0] for matches in found] if all(len(m) == 1 for m in found) else []

    @cached_property
    def _data(self) -> list[int]:
        """The filled columns, without any that only number the rows."""
        index = [i for i in self._named(INDEX_NAME) if i in self.numbers or i == 0]
        if self.names and not self.names[0]:  # pandas and R give their index no name.
            index.append(0)
        first = self._column(0)
        counts_up = any(first == [str(i + base) for i in range(len(first))] for base in (0, 1))
        if counts_up and len(self.numbers) < len(self.filled):
            index.append(0)
        return [i for i in self.filled if i not in index]

    @cached_property
    def _texts(self) -> list[int]:
        return [i for i in self._data if i not in self.numbers]

    @cached_property
    def _scores(self) -> list[int]:
        return [i for i in self._data if i in self.numbers]

    def _find_words(self, n: int) -> list[int]:
        """Return the `n` columns of words among the columns of text, or nothing if that is open.

        The others must be labels: tags such as N, or far less varied than the words.
        """
        if named := self._named_words(n):
            return named
        named_labels = self._named(SECTION_NAME) + self._named(re.compile("pos"))
        texts = [i for i in self._texts if i not in named_labels]
        if len(texts) <= n:
            return texts if len(texts) == n else []
        values = {i: set(self._column(i)) for i in texts}
        candidates = [
            i for i in texts if len(values[i]) > MAX_TAGS or not all(map(TAG.fullmatch, values[i]))
        ]
        # If all columns look like tags, the words are in capitals.
        by_variety = sorted(candidates or texts, key=lambda i: -len(values[i]))
        words, labels = by_variety[:n], by_variety[n:]
        if len(words) < n or (labels and 2 * len(values[labels[0]]) > len(values[words[-1]])):
            return []
        return sorted(words)

    @property
    def holds_analogies(self) -> bool:
        """Whether the rows are questions, or BATS's pairs, and not scored pairs."""
        if self.columns is not None:
            return len(self.columns) != 3
        if not self._texts:  # The keys are numbers.
            cells = (cell for i in self._data for cell in self._column(i))
            return len(self._data) != 3 and all(cell.isdecimal() for cell in cells)
        return bool(self._named_words(4)) or (not self._scores and len(self._data) != 3)

    @property
    def analogies_hint(self) -> str:
        """The advice that ends an error about pairs, if the rows look like questions."""
        return ANALOGIES_HINT if self.holds_analogies else ""

    def _has_scores(self) -> bool:
        """Return whether a column of numbers is named as a score, or has a fraction."""
        cells = (cell for i in self._scores for cell in self._column(i))
        return bool(self._named(SCORE_NAME)) or any(map(FRACTION.fullmatch, cells))

    def pair_columns(self) -> list[int]:
        """Return the positions of the two words and the score."""
        if self.columns is not None:
            return self._given_columns([3], "two words and a score")
        words = self._find_words(2)
        if len(self._data) == 3 and len(self._scores) > 1 and self._data[2] in self._scores:
            return self._data  # Some of the keys are numbers.
        if not self._scores:
            raise self._error(f"has no column of scores{self.analogies_hint}", "word1,word2,score")
        scores = [i for i in self._scores if i not in words]
        if len(scores) > 1:
            scores = [i for i in self._named(SCORE_NAME) if i in scores]
        if not words or len(scores) != 1:
            problem = "which column is the score" if words else "which columns are the words"
            raise self._error(f"does not show {problem}{self.analogies_hint}", "word1,word2,score")
        return words + scores

    def analogy_columns(self, has_sections: bool) -> list[int]:
        """Return the positions of a question's four words and any section, or of BATS's two."""
        if self.columns is not None:
            return self._given_columns([2, 4, 5], "four words and any section, or BATS's two")
        if self._texts == self._data and len(self._data) == 2:
            return self._data
        if has_sections and len(self.filled) <= 4:
            return self._find_words(4) or (self.filled if len(self.filled) == 4 else [0, 1, 2, 3])
        words = self._find_words(4)
        if not words and len(self._data) == 4 and len(self._scores) > 1 and not self._has_scores():
            return self._data  # Some of the keys are numbers.
        if not words:
            hint = PAIRS_HINT if self._scores else ""
            raise self._error(f"does not show four columns of words{hint}", "a,b,c,d")
        others = [i for i in self._texts if i not in words]
        if self.names:
            others = [i for i in self._named(SECTION_NAME) if i in others]
        return words + others if len(others) == 1 else words

    def _given_columns(self, lengths: list[int], wanted: str) -> list[int]:
        assert self.columns is not None
        names = self.names
        if names is None and any(isinstance(column, str) for column in self.columns):
            names = self.rows[0].cells  # The error then shows the first row.
        positions = [find_column(self.name, c, names, self.width) for c in self.columns]
        if len(positions) not in lengths or len(set(positions)) < len(positions):
            raise ValueError(f"columns must be {wanted}; got {list(self.columns)!r:.200}")
        return positions

    def _error(self, problem: str, example: str) -> ValueError:
        cells = self.names or self.rows[min(self.start, len(self.rows) - 1)].cells
        return ValueError(
            f"{self.name} {problem}: it begins {cells!r:.300}. Give the columns for {example} with "
            "columns= (in a command, --columns), by name or by position from 0"
        )


def _matching(pattern: re.Pattern[str], names: list[str]) -> list[int]:
    """Return the positions of the names that match a pattern, but for case, spaces and signs."""
    plain = (re.sub(r"[\W_]", "", name).lower() for name in names)
    return [i for i, name in enumerate(plain) if pattern.fullmatch(name)]
