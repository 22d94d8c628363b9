"""The options of `fv.load`, with their text for its docstring."""

from collections.abc import Iterable
from typing import NamedTuple

from fastvec.core.keys import Key
from fastvec.core.validation import check_choice, check_integer
from fastvec.io.paths import PathLike, PathOrFile, StorageOptions

KeyColumn = str | int | None  # A name or a position; False numbers the rows.
ValueColumns = str | int | Iterable[str | int] | None
GivenKeys = Iterable[Key] | PathLike | None

COLUMN_OPTIONS = """
        key_column : str, int, False or None, default None
            A table's column of keys, by its name or its position from 0. False makes the row
            numbers the keys. None takes the only column that can hold keys, or raises an error.
        columns : str, int, list or None, default None
            A table's column of lists, or its column for each dimension. None takes the only column
            of lists, or else the columns of numbers. A column named "count" gives the counts.
"""

LOAD_ENTRIES = {
    "load_options": """
        path : str, os.PathLike or file object
            A file, folder or URL, compressed or not, or an open file, read from its position.
            "hf://owner/name" is a static sentence model on the Hugging Face Hub.
        limit : int or None, default None
            Keep only this many of the first vectors. A model's file then gives its vectors.
        key_type : str or int, default str
            With `int`, keys that the file stores as text are read as integers.
        verify : bool, default False
            Whether to compare the whole of a large, mapped `.fv` file with its checksums, as after
            a download. A small or compressed file, a URL or a pipe always is.
        encoding : str or None, default None
            The encoding of the keys in a text, CSV, word2vec or fastText file. None means UTF-8,
            and refuses a file that is plainly in another; "utf-8" keeps any bytes as they are.
        storage_options : dict or None, default None
            Options of fsspec for a remote store, such as its credentials. For HTTP, headers.
        keys : iterable, path or None, default None
            The keys of a table or a `.npy` file that has none: a list, or a file with one on each
            line. A `.npy` file otherwise gets row numbers.
        delimiter : str or None, default None
            The separator of CSV. None finds it among tabs, commas, semicolons, bars and spaces.
        header : bool or None, default None
            Whether the first row of CSV names the columns. None decides by the content, or raises
            an error if it could be either."""
    + COLUMN_OPTIONS.rstrip()
    + """
        tokenizer : str, os.PathLike, file object or None, default None
            A file of the `tokenizers` library, for a safetensors table with a row for each token.
    """,
    "column_options": COLUMN_OPTIONS,
}


class LoadOptions(NamedTuple):
    """The options of `fv.load`. A reader uses those that its format has a need for."""

    limit: int | None = None
    key_type: type = str
    verify: bool = False
    encoding: str | None = None
    storage_options: StorageOptions | None = None
    key_column: KeyColumn = None
    columns: ValueColumns = None
    keys: GivenKeys = None
    header: bool | None = None
    delimiter: str | None = None
    tokenizer: PathOrFile | None = None

    def names_keys(self) -> bool:
        """Return whether the user has said where the keys of a table are."""
        return self.key_column is not None or self.keys is not None

    def describes_table(self) -> bool:
        """Return whether any option is set that only a table has a use for."""
        layout = self.columns, self.header, self.delimiter
        return self.names_keys() or any(option is not None for option in layout)

    def refuse_table_options(self) -> None:
        if self.describes_table():
            raise ValueError("it is no table, so options such as keys and columns do not apply")

    def keeps_invalid_bytes(self) -> bool:
        """Return whether UTF-8 was asked for by name, which keeps the bytes that are not."""
        from fastvec.io.formats.key_encoding import is_utf8

        return self.encoding is not None and is_utf8(self.encoding)

    def checked(self) -> "LoadOptions":
        """Return the options with a plain `int` as the limit, or raise if any is wrong."""
        check_choice("key_type", self.key_type, [str, int])
        check_choice("verify", self.verify, [False, True])
        if self.encoding is not None:
            from fastvec.io.formats.key_encoding import check_encoding

            check_encoding(self.encoding)
        if self.limit is None:
            return self
        return self._replace(limit=check_integer("limit", self.limit, 0))
