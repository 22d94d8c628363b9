"""The methods of `Vectors` that save, load and convert. They import each format when called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastvec.base.spellings import explain_keywords
from fastvec.core.docstrings import fill_docstring
from fastvec.io.paths import PathOrFile, StorageOptions, using_storage_options
from fastvec.vectors.exchange import interop
from fastvec.vectors.exchange.loading import load_source
from fastvec.vectors.exchange.options import LOAD_ENTRIES, LoadOptions
from fastvec.vectors.mapping import VectorMapping

if TYPE_CHECKING:
    from gensim.models import KeyedVectors
    from pandas import DataFrame
    from typing_extensions import Self


class ExchangeMethods(VectorMapping):
    """The part of `Vectors` that reads and writes files and other libraries' objects."""

    @explain_keywords("files")
    def save(
        self,
        path: PathOrFile,
        format: str | None = None,
        *,
        encoding: str | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        """Write the vectors to a file. If that fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str, os.PathLike or file object
            The file, folder or URL to write. A further suffix such as `.gz` compresses a file. An
            open file is written from its position, with no compression, and stays open.
        format : str or None, default None
            "fv", word2vec's "text" or "binary", "glove", "fasttext" or "spacy"; or for a folder,
            "projector" or "model2vec". None goes by the suffix: `.fv`, `.txt` or `.vec` (text), or
            `.bin` (binary). An open file without such a suffix gets "fv", or in text mode "text".
        encoding : str or None, default None
            The encoding of the keys in word2vec's and GloVe's formats. None means UTF-8.
        storage_options : dict or None, default None
            Options of fsspec for a remote store, such as its credentials.
        """
        from fastvec.vectors.exchange.files import save_vectors

        with using_storage_options(storage_options):
            save_vectors(self, path, format, encoding)

    @classmethod
    @explain_keywords("files")
    @fill_docstring(LOAD_ENTRIES)
    def load(
        cls,
        path: PathOrFile,
        limit: int | None = None,
        key_type: type = str,
        *,
        verify: bool = False,
        encoding: str | None = None,
        storage_options: StorageOptions | None = None,
    ) -> Self:
        """Open vectors in any format that `fv.load` reads. A model's file gives its `vectors_`.

        Parameters
        ----------
        {load_options}

        Returns
        -------
        Vectors
            The vectors. A file without any raises `ValueError`.
        """
        options = LoadOptions(
            limit=limit,
            key_type=key_type,
            verify=verify,
            encoding=encoding,
            storage_options=storage_options,
        )
        return load_source(cls, path, options, only_vectors=True)

    def to_pandas(self) -> DataFrame:
        """Return a copy as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A float32 row for each key, with the keys as the index.
        """
        return interop.to_data_frame(self)

    def to_gensim(self) -> KeyedVectors:
        """Return a copy for gensim.

        Returns
        -------
        gensim.models.KeyedVectors
            The stored keys, with their vectors and any counts.
        """
        return interop.to_keyed_vectors(self)

    @classmethod
    def from_gensim(cls, source: Any) -> Self:
        """Copy vectors from gensim.

        Parameters
        ----------
        source : gensim.models.KeyedVectors, or a gensim model
            A model gives its `wv`.

        Returns
        -------
        Vectors
            The keys and vectors, with any counts, and the n-grams of a `FastText` model.
        """
        return interop.from_keyed_vectors(cls, getattr(source, "wv", source))
