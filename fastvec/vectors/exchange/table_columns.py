"""Which columns of a table are its keys, its vectors and its counts. A doubt is an error."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fastvec.core.patterns import lazy_pattern
from fastvec.io.tables.recognition import ColumnKey
from fastvec.io.tables.table import Table

KEY_NAME = "key"
INTEGER_KEY_NAME = "id"  # in CSV, which has no types
COUNT_NAMES = "count", "counts"
VECTOR_NAME = "vector"
DIMENSION_PREFIX = "d"
# Names under which a column holds keys, even if those look like numbers.
KEY_LIKE = lazy_pattern(r"key|word|token|(.*[_ ])?id")
INDEX_NAMES = "index", "unnamed: 0", "__index_level_0__"  # as pandas writes an index
NO_NUMBERS = "it is no known kind of vector file, or has no column of numbers"
KEY_OPTIONS = (
    "pass key_column= with a name or a position from 0, keys= with the keys, or key_column=False "
    "to number the rows (in `fastvec convert`, --key-column, --keys or --number-rows)"
)


class Columns(NamedTuple):
    """The positions of the columns that vectors are made of."""

    key: int | None
    values: list[int]
    counts: int | None


def choose_columns(
    table: Table, key_column: ColumnKey | None, columns: ColumnKey | Iterable[ColumnKey] | None
) -> Columns:
    """Return the columns that the user named, and find the others. The key may be False."""
    values = None
    if columns is not None:
        is_list = isinstance(columns, Iterable) and not isinstance(columns, str)
        values = list(map(table.find, columns if is_list else [columns]))  # type: ignore[arg-type]
    elif not (table.number_columns or table.list_columns):
        raise ValueError(NO_NUMBERS)
    key = None if key_column is None or key_column is False else table.find(key_column)
    others = sorted(set(range(table.n_columns)) - {*(values or ()), *table.empty_columns})
    labels = _label_names(table)
    count = next((i for i in others if i != key and labels.get(i) in COUNT_NAMES), None)
    others = [i for i in others if i != count]
    if key_column is None:
        key = find_key_column(table, others, has_values=values is not None)
    if values is None:
        values = _find_value_columns(table, [i for i in others if i != key], key)
    if key in values:
        raise ValueError(f"the column {_listed(table, [key])} cannot hold both keys and values")
    return Columns(key, values, count)


def find_key_column(table: Table, positions: list[int], has_values: bool) -> int | None:
    """Return the column of keys among `positions`, or None if the rows are to be numbered.

    `has_values` says that none of these columns holds the vectors.
    """
    labels = _label_names(table)
    numbers = set(table.number_columns)
    has_values = has_values or bool(table.list_columns)
    positions = [i for i in positions if i not in table.list_columns]
    texts = [i for i in positions if i not in numbers]
    indexes = [i for i in positions if labels.get(i) in INDEX_NAMES]
    named = [i for i in positions if KEY_LIKE.fullmatch(labels.get(i, ""))]
    integers = _stray_integers(table, set(positions) & set(table.integer_columns or ()))
    # The first of these that any column fits decides.
    tiers = [
        [i for i in named if labels[i] == KEY_NAME],
        [i for i in positions if i in table.index_columns and i not in indexes],
        [i for i in indexes if i not in numbers],
        named if numbers.isdisjoint(named) else [],
        sorted({*texts, *named}),
        indexes[:1],
        positions if has_values and table.integer_columns is None else [],
        integers if has_values or len(integers) < len(positions) else [],
    ]
    candidates = next(filter(None, tiers), [])
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise ValueError(
            f"its keys could be in any of the columns {_listed(table, candidates)}; {KEY_OPTIONS}"
        )
    if integers or table.integer_columns is None:
        raise ValueError(f"it holds only numbers, and so may have no keys; {KEY_OPTIONS}")
    return None


def _find_value_columns(table: Table, positions: list[int], key: int | None) -> list[int]:
    """Return the one column of lists among `positions`, or else the columns of numbers."""
    advice = "pass columns= with those that hold the vectors (in `fastvec convert`, --columns)"
    lists = [i for i in positions if i in table.list_columns]
    if len(lists) > 1:
        raise ValueError(f"the columns {_listed(table, lists)} all hold lists; {advice}")
    if lists:
        return lists
    labels = _label_names(table)
    if floats := _floats_named_as_keys(table, positions):
        raise ValueError(
            f"the column {_listed(table, floats[:1])} is named as keys are, but holds floats, and "
            f"so may be a dimension; {advice}"
        )
    positions = [i for i in positions if i not in labels and i not in table.index_columns]
    values = sorted(set(positions) & set(table.number_columns))
    if not values:
        raise ValueError(NO_NUMBERS)
    if gaps := sorted(set(positions) & set(range(values[0], values[-1])) - set(values)):
        raise ValueError(f"the column {_listed(table, gaps[:1])} holds no numbers; {advice}")
    whole = table.integer_columns or (table.whole_columns if table.names else ())
    integers = _stray_integers(table, set(values) & set(whole))
    if 0 < len(integers) < len(values):
        raise ValueError(
            f"the column {_listed(table, integers[:1])} holds integers among floats, and so may be "
            f"no dimension; {advice}"
        )
    if apart := _set_apart(table, values, key):
        raise ValueError(
            f"the column {_listed(table, apart[:1])} stands apart from the other numbers, and so "
            f"may be no dimension; {advice}"
        )
    # The names that `Vectors.save` gives state the order, which sorting them as text would change.
    position_of = {table.names[i]: i for i in values} if table.names else {}
    series = [f"{DIMENSION_PREFIX}{number}" for number in range(len(values))]
    return [position_of[name] for name in series] if position_of.keys() == set(series) else values


def _floats_named_as_keys(table: Table, positions: list[int]) -> list[int]:
    """Return the columns of floats that a name such as "word" would leave out of the vectors."""
    if table.integer_columns is None:
        return []
    floats = set(table.number_columns) - set(table.integer_columns)
    named = {i for i, name in _label_names(table).items() if KEY_LIKE.fullmatch(name)}
    return sorted(floats & named & set(positions))


def _set_apart(table: Table, values: list[int], key: int | None) -> list[int]:
    """Return the columns of numbers that seem not to belong with the others, as a rank does.

    They lie beside a numbered series such as d0, d1 and d2, or else before the column of keys.
    """
    if table.names:
        names = {i: table.names[i] for i in values}
        stems = {i: name.rstrip("0123456789") for i, name in names.items()}
        series = Counter(stems[i] for i in values if stems[i] != names[i])
        if 2 * max(series.values(), default=0) > len(values):
            return [i for i in values if stems[i] == names[i]]
    return [i for i in values if i < key] if key is not None and key < values[-1] else []


def is_named_as_keys(table: Table, position: int) -> bool:
    return bool(KEY_LIKE.fullmatch(_label_names(table).get(position, "")))


def _stray_integers(table: Table, integers: set[int]) -> list[int]:
    """Return the columns of integers, but not those of a numbered series such as d0, d1 and d2."""
    stems = [name.rstrip("0123456789") for name in table.names or ()]
    n_with_stem = Counter(stems)
    return sorted(i for i in integers if n_with_stem[stems[i]] == 1)


def _label_names(table: Table) -> dict[int, str]:
    """Return the lower-case names that mark columns as keys, counts or an index, by position.

    A column amid the dimensions is one of them under any name, as in a table of terms.
    """
    names = [name.strip().lower() for name in table.names or ()]
    if names[:1] == [""]:  # pandas and R give the first column, of row names, no name.
        names[0] = INDEX_NAMES[0]
    marked = {
        i: name
        for i, name in enumerate(names)
        if KEY_LIKE.fullmatch(name) or name in (*COUNT_NAMES, *INDEX_NAMES)
    }
    numbers = set(table.number_columns)
    plain = set() if table.list_columns else numbers - marked.keys()
    span = range(min(plain, default=0), max(plain, default=0))
    return {i: name for i, name in marked.items() if i not in span or i not in numbers}


def _listed(table: Table, positions: list[int]) -> str:
    """Return the names of some columns for a message, or their positions if they have none."""
    return ", ".join(f"{table.names[i] if table.names else i!r:.40}" for i in positions[:10])
