"""Reads texts with their keys: from the rows of tables, or from lines, which have no keys."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fastvec.core.keys import Keys
from fastvec.core.patterns import parse_int64
from fastvec.io.csv_cells import unescape_formula
from fastvec.io.files import open_members
from fastvec.io.formats.key_encoding import check_encoding
from fastvec.io.tables.delimited import DelimitedTable
from fastvec.io.tables.opening import open_table
from fastvec.io.tables.recognition import ColumnKey, check_is_no_document, is_missing
from fastvec.io.tables.table import Table, matching_columns
from fastvec.text.sources.fields import TEXT_COLUMN, to_lines
from fastvec.text.sources.reading import decoding_error, holds_table, read_text_file

KEY_COLUMNS = ["key", "id"]  # The first of these that a table has gives its keys.
KEY_ADVICE = "name another column with --key-column, or pass --number-rows"


def read_keyed_texts(files: list[str], args: Namespace, keys: list[Any]) -> Iterator[Any]:
    """Yield the texts of some files, and append the key of each that has one to `keys`."""
    encoding = args.encoding or "utf-8"
    check_encoding(encoding)
    options = {"header": args.header, "delimiter": args.delimiter, "encoding": encoding}
    names_table = (args.field, args.key_column, args.header, args.delimiter) != (None,) * 4
    column = TEXT_COLUMN if args.field is None else args.field
    for name, file in chain.from_iterable(map(open_members, files)):
        start = file.peek(16)
        check_is_no_document(name, start)
        try:
            if names_table or holds_table(name, start):
                with open_table(file, column=column, name=name, **options) as table:
                    yield from _read_table(table, column, args, keys) if table.n_columns else ()
            else:
                yield from read_text_file(name, file, encoding, blocks=False)
        except UnicodeError as error:
            raise decoding_error(name, error) from None


def _read_table(table: Table, column: ColumnKey, args: Namespace, keys: list[Any]) -> Iterator[Any]:
    """Do as `read_keyed_texts` for one table. A row with neither key nor text is passed over."""
    positions = [table.find(column)]
    if args.key_column is not None:
        positions.append(table.find(args.key_column))
    elif not args.number_rows:
        named = [name for name in KEY_COLUMNS if matching_columns(name, table.names or ())]
        positions += map(table.find, named[:1])
    n_rows = 0
    for cells, *key_cells in table.cell_batches(positions):
        texts = to_lines(cells, table, column)
        if not key_cells:
            yield from texts
            continue
        own_keys = key_cells[0]
        if isinstance(table, DelimitedTable):
            own_keys = [unescape_formula(cell.strip(" \t")) for cell in own_keys]
        for number, (key, text) in enumerate(zip(own_keys, texts, strict=True), n_rows + 1):
            if not _is_blank(key):
                keys.append(key)
                yield text
            elif not _is_blank(text):
                raise ValueError(f"row {number:,} of {table.name} has no key; {KEY_ADVICE}")
        n_rows += len(texts)


def _is_blank(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def pack_keys(cells: list[Any], n_texts: int, as_integers: bool) -> Keys:
    """Return the keys that `read_keyed_texts` found, or row numbers if it found none."""
    if not cells:
        return Keys.of(range(n_texts))
    if len(cells) < n_texts:
        raise ValueError(f"only some of the sources have a column of keys; {KEY_ADVICE}")
    if as_integers:
        numbers: list[Any] = [parse_int64(str(cell).removesuffix(".0")) for cell in cells]
        if None in numbers:
            bad = cells[numbers.index(None)]
            raise ValueError(f"--integer-keys does not fit the key {bad!r:.80}")
        cells = numbers
    try:
        return Keys.of(cells)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{error!s:.200}; {KEY_ADVICE}") from None
