"""Writes the folder that `model2vec.StaticModel.from_pretrained` loads."""

import json

from fastvec.core.logging import log_info
from fastvec.core.state import State
from fastvec.io.container import write_tensors
from fastvec.io.formats.static_model import CONFIG, OWN_ENTRY, TENSORS, TOKENIZER, StaticModel
from fastvec.io.outputs import atomic_outputs
from fastvec.io.paths import PathLike

FILES = [CONFIG, TOKENIZER, TENSORS]


def write(folder: PathLike, model: StaticModel) -> None:
    """Write a model, whose texts are then pooled by model2vec's rules."""
    config = {
        "normalize": model.unit_length,
        "max_length": model.max_tokens,
        "embedding_dtype": model.table.dtype.name,
        OWN_ENTRY: {"placeholder_ids": model.placeholder_ids},
    }
    tokenizer = _encode_json(model.tokenizer)
    log_info("writing %d vectors of %d dimensions for model2vec", *model.table.shape)
    with atomic_outputs(folder, FILES) as (config_file, tokenizer_file, tensors_file):
        config_file.write(_encode_json(config))
        tokenizer_file.write(tokenizer)
        write_tensors(tensors_file, {"embeddings": model.table}, {})


def _encode_json(document: State) -> bytes:
    try:
        return json.dumps(document, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(0, error.start - 10) : error.end]
        raise ValueError(f"model2vec needs UTF-8 keys, and the one at {near!r} is not") from None
