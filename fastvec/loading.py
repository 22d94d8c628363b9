"""`fv.load`: opens any supported file by its content."""

from __future__ import annotations

from typing import Any

from fastvec.base.spellings import explain_keywords
from fastvec.core.docstrings import fill_docstring
from fastvec.io.paths import PathOrFile, StorageOptions
from fastvec.vectors.exchange.loading import load_source
from fastvec.vectors.exchange.options import (
    LOAD_ENTRIES,
    GivenKeys,
    KeyColumn,
    LoadOptions,
    ValueColumns,
)
from fastvec.vectors.vectors import Vectors


@explain_keywords("files")
@fill_docstring(LOAD_ENTRIES)
def load(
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
) -> Any:
    """Open any object that was saved, or another program's vectors.

    The format is told from the content, and loading runs no code from the file. If you know what
    a file holds, the `load` method of that class checks it, and gives a typed result.

    Parameters
    ----------
    {load_options}

    Returns
    -------
    object
        For a `.fv` file, the kind of object that was saved; a large file is mapped and not read.
        For the files of word2vec, GloVe and fastText, and for CSV, Parquet, Arrow, `.npy` and the
        projector's folder, `Vectors`. For gensim's own files, `Vectors`, `Doc2Vec` or `Phrases`.
        For a static sentence model, `Vectors` whose `embed` uses the model's tokenizer.

    Examples
    --------
    >>> import fastvec as fv
    >>> fv.Vectors(["cat", "dog"], [[1, 0], [0, 1]]).save("pets.fv")
    >>> fv.load("pets.fv")
    <Vectors: 2 keys, 2 dimensions>
    >>> list(fv.load("pets.fv", limit=1))
    ['cat']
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
    return load_source(Vectors, path, options)
