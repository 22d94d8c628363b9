"""The methods of `Vectors` that save, load and convert. They import each format when called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastvec.base.spellings import explain_keywords
from fastvec.core.docstrings import fill_docstring
from fastvec.io.paths import PathOrFile, StorageOptions, using_storage_options
from fastvec.vectors.exchange.loading import load_source
from fastvec.vectors.exchange.options import (
    LOAD_ENTRIES,
    GivenKeys,
    KeyColumn,
    LoadOptions,
    ValueColumns,
)
from fastvec.vectors.mapping import VectorMapping

if TYPE_CHECKING:
    from gensim.models import KeyedVectors
    from pandas import DataFrame
    from pyarrow import Table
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
            "fv", word2vec's "text" or "binary", "glove", "fasttext" or "spacy"; a table in "csv",
            "tsv", "parquet", "arrow", "jsonl" or "npy"; or for a folder, "projector" or
            "model2vec". None goes by the suffix: `.txt` or `.vec` for text, `.bin` for binary, or
            the format's name. An open file without a suffix gets "fv", or in text mode "text".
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
        keys: GivenKeys = None,
        header: bool | None = None,
        delimiter: str | None = None,
        key_column: KeyColumn = None,
        columns: ValueColumns = None,
        tokenizer: PathOrFile | None = None,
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
            keys=keys,
            header=header,
            delimiter=delimiter,
            key_column=key_column,
            columns=columns,
            tokenizer=tokenizer,
        )
        return load_source(cls, path, options, only_vectors=True)

    def to_pandas(self) -> DataFrame:
        """Return a copy as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A float32 row for each key, with the keys as the index.
        """
        from fastvec.vectors.exchange.data_frames import to_data_frame

        return to_data_frame(self)

    @classmethod
    @fill_docstring(LOAD_ENTRIES)
    def from_pandas(
        cls, frame: DataFrame, *, key_column: KeyColumn = None, columns: ValueColumns = None
    ) -> Self:
        """Copy vectors from a pandas table.

        Parameters
        ----------
        frame : pandas.DataFrame
            A column of lists or arrays, or a column for each dimension. The keys are the index if
            that has a name or holds strings, or else a column, or else the index after all.
        {column_options}

        Returns
        -------
        Vectors
            The keys and vectors, with any counts. A repeated key raises `ValueError`.

        Examples
        --------
        >>> import fastvec as fv
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"word": ["cat", "dog"], "embedding": [[1, 0], [0.5, 2]]})
        >>> fv.Vectors.from_pandas(frame)["dog"].tolist()
        [0.5, 2.0]
        """
        from fastvec.vectors.exchange.data_frames import from_data_frame

        return from_data_frame(cls, frame, LoadOptions(key_column=key_column, columns=columns))

    def to_arrow(self) -> Table:
        """Return the vectors as an Arrow table, which Polars and DuckDB also take.

        Returns
        -------
        pyarrow.Table
            The columns "key", "count" if the counts are known, and "vector", of float32 lists.

        Examples
        --------
        >>> import fastvec as fv
        >>> fv.Vectors(["cat"], [[1, 0.5]]).to_arrow().to_pylist()
        [{'key': 'cat', 'vector': [1.0, 0.5]}]
        """
        from fastvec.vectors.exchange.tables import to_arrow

        return to_arrow(self)

    @classmethod
    @fill_docstring(LOAD_ENTRIES)
    def from_arrow(
        cls, table: Table, *, key_column: KeyColumn = None, columns: ValueColumns = None
    ) -> Self:
        """Copy vectors from a table of Arrow or Polars.

        Parameters
        ----------
        table : pyarrow.Table, RecordBatch or RecordBatchReader, or polars.DataFrame
            A column of keys, with a column of lists or a column for each dimension.
        {column_options}

        Returns
        -------
        Vectors
            The keys and vectors, with any counts. A repeated key raises `ValueError`.

        Examples
        --------
        >>> import fastvec as fv
        >>> import pyarrow as pa
        >>> fv.Vectors.from_arrow(pa.table({"id": [7, 9], "x": [1.0, 0.0], "y": [0.5, 2.0]}))
        <Vectors: 2 keys, 2 dimensions>
        """
        from fastvec.vectors.exchange.tables import from_table

        return from_table(cls, table, LoadOptions(key_column=key_column, columns=columns))

    def to_gensim(self) -> KeyedVectors:
        """Return a copy for gensim.

        Returns
        -------
        gensim.models.KeyedVectors
            The stored keys, with their vectors and any counts.
        """
        from fastvec.vectors.exchange.gensim import to_keyed_vectors

        return to_keyed_vectors(self)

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
        from fastvec.vectors.exchange.gensim import from_keyed_vectors

        return from_keyed_vectors(cls, getattr(source, "wv", source))
