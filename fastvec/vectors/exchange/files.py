"""Saves vectors in any format. A format's writer is imported when it is chosen."""

import os
from collections.abc import Sequence

from fastvec.base.saving import Saveable
from fastvec.core.validation import check_choice
from fastvec.io import paths
from fastvec.io.checksums import verify_mapped
from fastvec.io.files import uncompressed_suffix
from fastvec.io.formats import key_encoding
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import PathLike, PathOrFile
from fastvec.io.streams import is_text_file
from fastvec.io.tables.recognition import FORMAT_OF_SUFFIX
from fastvec.vectors.mapping import VectorMapping

TABLE_FORMATS = ["csv", "tsv", "parquet", "arrow", "jsonl"]
FORMATS = ["fv", "text", "binary", "glove", "fasttext", "spacy", "projector", "model2vec"]
FORMATS += [*TABLE_FORMATS, "npy"]
SUFFIXES = {".fv": "fv", ".txt": "text", ".vec": "text", ".bin": "binary"}
ALL_SUFFIXES = SUFFIXES | FORMAT_OF_SUFFIX | {".npy": "npy"}
FOLDER_FORMATS = ["projector", "model2vec"]
WORD2VEC_FORMATS = ["text", "binary", "glove", "spacy"]


def choose_format(path: PathOrFile, format: str | None) -> str:
    """Return the given format, or else the one that the path's suffix implies."""
    name = paths.name_of(path)
    format = format or ALL_SUFFIXES.get(uncompressed_suffix(name))
    if format is None and not isinstance(path, str | os.PathLike):
        return "text" if is_text_file(path) else "fv"
    if format is None and paths.is_stream(name):
        return "text"
    if format is None:
        raise ValueError(
            f"cannot tell a format from the name {name!r}; end it in "
            f"{', '.join(ALL_SUFFIXES)}, or give the format: {', '.join(FORMATS)}"
        )
    check_choice("format", format, FORMATS)
    return format


def folder_files(format: str) -> Sequence[str]:
    """Return the names of the files in the folder that one of `FOLDER_FORMATS` is."""
    from fastvec.io.formats import model2vec, projector

    return (projector if format == "projector" else model2vec).FILES


def save_vectors(
    vectors: VectorMapping, path: PathOrFile, format: str | None, encoding: str | None = None
) -> None:
    """Write vectors in one of `FORMATS`, after checking any file that they are mapped from."""
    format = choose_format(path, format)
    if encoding is not None:
        _check_encoding(encoding, format, path)
    verify_mapped(vectors._storage.state())
    vectors.keys().check()
    if format in FOLDER_FORMATS:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"the {format} format is a folder, and so needs a path")
        _save_folder(vectors, path, format)
    elif format == "fv":
        Saveable.save(vectors, path)
    elif format == "fasttext":
        from fastvec.vectors.subwords.fasttext import save_fasttext

        save_fasttext(vectors, path)
    elif format == "npy":
        from fastvec.io.formats import npy

        with atomic_output(path) as file:
            npy.write(file, vectors._storage.to_floats(), vectors.keys()[:], vectors.counts)
    elif format in TABLE_FORMATS:
        from fastvec.vectors.exchange.tables import write_table

        with atomic_output(path, is_text=format not in ("parquet", "arrow")) as file:
            write_table(file, vectors, format)
    else:
        _save_word2vec(vectors, path, format, encoding)


def _check_encoding(encoding: str, format: str, path: PathOrFile) -> None:
    """Raise unless this format can be written to `path` in `encoding`."""
    key_encoding.check_encoding(encoding)
    if key_encoding.is_utf8(encoding):
        return
    if format not in WORD2VEC_FORMATS:
        raise ValueError(f"encoding applies only to the formats {', '.join(WORD2VEC_FORMATS)}")
    if not isinstance(path, str | os.PathLike) and is_text_file(path):
        raise ValueError("a file in text mode has its own encoding; pass encoding to `open`")
    if not key_encoding.extends_ascii(encoding):
        raise ValueError(f"readers of the {format} format cannot read {encoding}; use UTF-8")


def _save_word2vec(
    vectors: VectorMapping, path: PathOrFile, format: str, encoding: str | None
) -> None:
    from fastvec.io.formats import word2vec

    keys = vectors.keys()
    word2vec.check_keys(keys, format, allow_spaces=format in ("glove", "spacy"))
    if encoding and not key_encoding.is_utf8(encoding):
        keys = key_encoding.encode_keys(keys, encoding)
    matrix = vectors._storage.to_floats()
    with atomic_output(path, is_text=format != "binary") as file:
        word2vec.write(file, keys, matrix, binary=format == "binary", header=format != "glove")


def _save_folder(vectors: VectorMapping, folder: PathLike, format: str) -> None:
    if format == "projector":
        from fastvec.io.formats import projector

        projector.write(folder, vectors.keys(), vectors._storage.to_floats())
    else:
        from fastvec.io.formats import model2vec
        from fastvec.vectors.exchange.static_export import to_static_model

        model2vec.write(folder, to_static_model(vectors))
