"""The options of `fv.load`, with their text for its docstring."""

from typing import NamedTuple

from fastvec.core.validation import check_choice, check_integer
from fastvec.io.paths import StorageOptions

LOAD_ENTRIES = {
    "load_options": """
        path : str, os.PathLike or file object
            A file or URL, compressed or not, or an open file, which is read from its position.
        limit : int or None, default None
            Keep only this many of the first vectors. A model's file then gives its vectors.
        key_type : str or int, default str
            With `int`, keys that the file stores as text are read as integers.
        verify : bool, default False
            Whether to compare the whole of a large, mapped `.fv` file with its checksums, as after
            a download. A small or compressed file, a URL or a pipe always is.
        encoding : str or None, default None
            The encoding of the keys in a text, word2vec or fastText file. None means UTF-8, and
            refuses a file that is plainly in another; "utf-8" keeps any bytes as they are.
        storage_options : dict or None, default None
            Options of fsspec for a remote store, such as its credentials. For HTTP, headers.
    """
}


class LoadOptions(NamedTuple):
    """The options of `fv.load`. A reader uses those that its format has a need for."""

    limit: int | None = None
    key_type: type = str
    verify: bool = False
    encoding: str | None = None
    storage_options: StorageOptions | None = None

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
