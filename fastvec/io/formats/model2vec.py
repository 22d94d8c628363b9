"""The folder that `model2vec.StaticModel.from_pretrained` loads."""

import json
import unicodedata

import numpy as np

from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.io.container import write_tensors
from fastvec.io.outputs import atomic_outputs
from fastvec.io.paths import PathLike

FILES = ["config.json", "tokenizer.json", "model.safetensors"]
UNKNOWN_TOKEN = "[UNK]"


def write(
    folder: PathLike,
    keys: Keys,
    matrix: np.ndarray,
    *,
    word_pattern: str | None,
    lowercase: bool,
    replacements: list[tuple[str, str]],
) -> None:
    """Write vectors, and a word-level tokenizer for their keys, as a model2vec folder.

    The tokenizer replaces the patterns of `replacements`, and then finds `word_pattern`, or else
    splits at spaces. A row of zeros is added for the unknown token, unless that is a key.
    """
    vocabulary = {_vocabulary_spelling(str(key), row, keys): row for row, key in enumerate(keys)}
    if vocabulary.setdefault(UNKNOWN_TOKEN, len(keys)) == len(keys):
        matrix = np.concatenate([matrix, np.zeros((1, matrix.shape[1]), matrix.dtype)])
    normalizers: list[dict] = [{"type": "Lowercase"}] if lowercase else []
    normalizers.append({"type": "NFC"})
    for pattern, new in replacements:
        normalizers.append({"type": "Replace", "pattern": {"Regex": pattern}, "content": new})
        normalizers.append({"type": "NFC"})
    splitter: dict = {"type": "WhitespaceSplit"}
    if word_pattern:
        splitter = {
            "type": "Split",
            "pattern": {"Regex": word_pattern},
            "behavior": "Removed",
            "invert": True,
        }
    documents = {
        "config.json": {"normalize": False, "embedding_dtype": matrix.dtype.name},
        "tokenizer.json": {
            "version": "1.0",
            "normalizer": {"type": "Sequence", "normalizers": normalizers},
            "pre_tokenizer": splitter,
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": UNKNOWN_TOKEN},
        },
    }
    try:
        texts = {
            name: json.dumps(doc, ensure_ascii=False).encode() for name, doc in documents.items()
        }
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 10) : error.end]
        raise ValueError(f"model2vec needs UTF-8 keys, and the one at {near!r} is not") from None
    log_info("writing %d vectors of %d dimensions for model2vec", *matrix.shape)
    with atomic_outputs(folder, FILES) as (config, tokenizer, tensors):
        config.write(texts["config.json"])
        tokenizer.write(texts["tokenizer.json"])
        write_tensors(tensors, {"embeddings": matrix}, {})


def _vocabulary_spelling(key: str, row: int, keys: Keys) -> str:
    """Return a key in NFC, the form that the exported tokenizer looks up.

    The key stays as it is if its NFC form is the key of another row.
    """
    normalized = unicodedata.normalize("NFC", key)
    return normalized if normalized != key and keys.find_one(normalized) == row else key
