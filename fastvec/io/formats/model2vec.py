"""The folder that `model2vec.StaticModel.from_pretrained` loads."""

import json
import unicodedata

import numpy as np

from fastvec.core.keys import Keys
from fastvec.io.container import write_tensors
from fastvec.io.outputs import atomic_outputs
from fastvec.io.paths import PathLike

FILES = ["config.json", "tokenizer.json", "model.safetensors"]
UNKNOWN = "[UNK]"
WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*(?:['_\x{200c}\x{200d}][\p{L}\p{N}][\p{L}\p{N}\p{M}]*)*"


def write(
    folder: PathLike, keys: Keys, matrix: np.ndarray, *, words: bool, lowercase: bool
) -> None:
    """With `words`, the exported tokenizer drops punctuation; otherwise it splits at spaces."""
    vocabulary = {_reachable(str(key), row, keys): row for row, key in enumerate(keys)}
    if vocabulary.setdefault(UNKNOWN, len(keys)) == len(keys):
        matrix = np.concatenate([matrix, np.zeros((1, matrix.shape[1]), matrix.dtype)])
    normalizers: list[dict] = [{"type": "Lowercase"}] * lowercase + [{"type": "NFC"}]
    splitter: dict = {"type": "WhitespaceSplit"}
    if words:
        for old, new in [("’", "'"), ("\u00ad", "")]:
            normalizers.append({"type": "Replace", "pattern": {"String": old}, "content": new})
        splitter = {
            "type": "Split",
            "pattern": {"Regex": WORD},
            "behavior": "Removed",
            "invert": True,
        }
    documents = {
        "config.json": {"normalize": False, "embedding_dtype": matrix.dtype.name},
        "tokenizer.json": {
            "version": "1.0",
            "normalizer": {"type": "Sequence", "normalizers": normalizers},
            "pre_tokenizer": splitter,
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": UNKNOWN},
        },
    }
    try:
        texts = {
            name: json.dumps(doc, ensure_ascii=False).encode() for name, doc in documents.items()
        }
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 10) : error.end]
        raise ValueError(f"model2vec needs UTF-8 keys, and the one at {near!r} is not") from None
    with atomic_outputs(folder, FILES) as (config, tokenizer, file):
        config.write(texts["config.json"])
        tokenizer.write(texts["tokenizer.json"])
        write_tensors(file, {"embeddings": matrix}, {})


def _reachable(key: str, row: int, keys: Keys) -> str:
    """Return a key in NFC, as the exported tokenizer asks for it, unless that is another key."""
    normalized = unicodedata.normalize("NFC", key)
    return normalized if normalized != key and keys.find_one(normalized) == row else key
