"""Reads static sentence models: a safetensors table of tokens' vectors, and a `tokenizer.json`.

The folders of model2vec and of sentence-transformers also say how to pool. Errors lack the name.
"""

import json
import os
import re
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.core.state import Absent, Fields, State, check_layout
from fastvec.core.validation import import_extra
from fastvec.io import paths
from fastvec.io.container import read_tensors
from fastvec.io.files import is_hidden, open_single
from fastvec.io.formats.tokenizer_json import TokenizerJson, parse_tokenizer_json

Owner = Literal["model2vec", "sentence-transformers", "none"]

HUB_MODEL = lazy_pattern(r"hf://(?!datasets/|spaces/)([^/@]+/[^/@]+)(?:@([^/]+))?/?")
CONFIG = "config.json"
MODULES = "modules.json"
SENTENCE_CONFIG = "config_sentence_transformers.json"
TOKENIZER = "tokenizer.json"
TENSORS = "model.safetensors"
STATIC_SUBFOLDER = "0_StaticEmbedding"
# A transformer's config has one of these.
LAYER_COUNTS = {"num_hidden_layers", "num_layers", "n_layers", "n_layer"}
MAX_JSON_BYTES = 1 << 28
MODEL2VEC_MAX_TOKENS = 512  # if its config names no limit
OWN_ENTRY = "fastvec"  # of a config that fastvec wrote
CONFIG_LAYOUT: Fields = {
    "normalize": (bool, None, Absent),
    "max_length": (int, None, Absent),
    OWN_ENTRY: ({"placeholder_ids": [int]}, Absent),
}
TRANSFORMER = (
    "it is a transformer, whose vectors depend on the context, and fastvec runs only static "
    "models; use sentence-transformers, or make a static model with model2vec's `distill`"
)


class StaticModel(NamedTuple):
    """A static model as its files give it.

    Attributes:
        tokenizer: the content of `tokenizer.json`. Reading leaves out the vocabulary and merges.
        table: a float32 or float16 row for each token id, with any weights multiplied in.
        owner: the library whose rules of pooling apply.
        placeholder_ids: the tokens whose rows fastvec's export made up.
    """

    tokenizer: State
    table: np.ndarray
    owner: Owner = "none"
    max_tokens: int | None = None
    unit_length: bool = False
    placeholder_ids: tuple[int, ...] = ()


class ModelFiles(NamedTuple):
    """Where a model's two large files are, and what the small ones of any folder say.

    A table and a tokenizer alone are a model in which every token counts, as in WordLlama.
    """

    table: paths.PathOrFile
    tokenizer: paths.PathOrFile
    folder: str | None = None
    config: State | None = None
    modules: Sequence[str] = ()  # the names of their classes


def is_model_folder(folder: str) -> bool:
    """Return whether a folder holds a neural model, be it static or not."""
    names = CONFIG, MODULES, SENTENCE_CONFIG, TENSORS
    return any(paths.exists(paths.join(folder, name)) for name in names) or bool(
        _files_ending(folder, ".safetensors")
    )


def download(url: str) -> str:
    """Return the folder of a `HUB_MODEL` in the hub's cache, after fetching what is missing."""
    hub = import_extra("huggingface_hub", "static")
    found = HUB_MODEL.fullmatch(url)
    assert found is not None
    repository, revision = found.groups()
    options = {"revision": revision, **paths.storage_options()}
    # The settings come first, so that the weights of a transformer are never fetched.
    settings = [CONFIG, MODULES, SENTENCE_CONFIG]
    folder = hub.snapshot_download(repository, allow_patterns=settings, **options)
    subfolder, _, _ = _read_settings(folder)
    files = [f"{subfolder}/{name}".lstrip("/") for name in (TOKENIZER, TENSORS)]
    return hub.snapshot_download(repository, allow_patterns=files, **options)


def find_files(folder: str, tokenizer: paths.PathOrFile | None = None) -> ModelFiles:
    """Read the settings in a model's folder. `tokenizer` stands in for the folder's own."""
    subfolder, config, modules = _read_settings(folder)
    inner = paths.join(folder, subfolder)
    if subfolder and not paths.is_folder(inner):
        raise ValueError(f"it lacks the subfolder {subfolder!r:.80}, which should hold the table")
    table = _find_file(inner, TENSORS, "its table; pass that file and tokenizer=")
    tokenizer = tokenizer or _find_file(inner, TOKENIZER, "its tokenizer; pass tokenizer=")
    return ModelFiles(table, tokenizer, folder, config, modules)


def assemble(files: ModelFiles, tensors: dict[str, np.ndarray], document: State) -> StaticModel:
    """Return the model of what `read_table` and `read_tokenizer` found, with its owner's rules."""
    _, _, folder, config, modules = files
    model = StaticModel(document, _find_table(tensors))
    if config is not None and "embeddings" in tensors:
        check_layout(config, CONFIG_LAYOUT, CONFIG)
        return model._replace(
            owner="model2vec",
            max_tokens=config.get("max_length", MODEL2VEC_MAX_TOKENS),
            unit_length=bool(config.get("normalize")),
            placeholder_ids=tuple(config.get(OWN_ENTRY, {}).get("placeholder_ids", ())),
        )
    if folder is None or not (modules or paths.exists(paths.join(folder, SENTENCE_CONFIG))):
        return model
    _warn_of_prompt(folder)
    return model._replace(
        owner="sentence-transformers",
        max_tokens=_truncation(document),
        unit_length="Normalize" in modules,
    )


def read_table(source: paths.PathOrFile) -> dict[str, np.ndarray]:
    """Read a safetensors file into memory, since other programs overwrite such files in place."""
    with open_single(source) as (name, file):
        tensors = read_tensors(file)
    log_info("read %d tensors from %s", len(tensors), paths.without_credentials(name))
    return tensors


def read_tokenizer(source: paths.PathOrFile) -> TokenizerJson:
    name, data = _read_bounded(source)
    return parse_tokenizer_json(data, name)


def _read_bounded(source: paths.PathOrFile) -> tuple[str, bytes]:
    """Return the name and the bytes of a JSON file, unless it is over the limit."""
    with open_single(source) as (name, file):
        data = file.read(MAX_JSON_BYTES + 1)
    if len(data) > MAX_JSON_BYTES:
        raise ValueError(f"{name} has over {MAX_JSON_BYTES:,} bytes, which is the limit")
    return name, data


def _read_json(source: paths.PathOrFile, kind: type = dict) -> Any:
    """Return the content of a JSON file, which must be a dictionary or else of `kind`."""
    name, data = _read_bounded(source)
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the file {name} is not JSON: {error}") from None
    check_layout(content, kind, name)
    return content


def _read_settings(folder: str) -> tuple[str, State | None, list[str]]:
    """Return the subfolder with the table, any config, and the classes of any modules."""
    config_path = paths.join(folder, CONFIG)
    config = _read_json(config_path) if paths.exists(config_path) else None
    modules_path = paths.join(folder, MODULES)
    modules = _read_json(modules_path, list) if paths.exists(modules_path) else []
    check_layout(modules, [{"type": str, "path": str}], MODULES)
    classes = [module["type"].rpartition(".")[2] for module in modules]
    if "Transformer" in classes or LAYER_COUNTS & set(config or ()):
        raise ValueError(TRANSFORMER)
    if classes not in ([], ["StaticEmbedding"], ["StaticEmbedding", "Normalize"]):
        raise ValueError(
            f"it has the modules {', '.join(classes):.200}, and fastvec runs only StaticEmbedding "
            "and Normalize; use sentence-transformers"
        )
    if not modules:
        is_nested = paths.exists(paths.join(folder, STATIC_SUBFOLDER))
        return STATIC_SUBFOLDER if is_nested else "", config, classes
    subfolder = modules[0]["path"]
    if not re.fullmatch(r"\.?|\w[\w.-]*", subfolder):
        raise ValueError(f"{MODULES} names the path {subfolder!r:.80}, which is no subfolder")
    return subfolder.strip("."), config, classes


def _warn_of_prompt(folder: str) -> None:
    """Warn if sentence-transformers would put a prompt before every text."""
    path = paths.join(folder, SENTENCE_CONFIG)
    config = _read_json(path) if paths.exists(path) else {}
    prompts = config.get("prompts")
    if isinstance(prompts, dict) and (
        prompt := prompts.get(str(config.get("default_prompt_name")))
    ):
        warnings.warn(
            f"this model expects the prompt {prompt!r:.200} before each text; add it yourself",
            stacklevel=6,  # the caller of `fv.load`
        )


def _truncation(document: State) -> int | None:
    """Return the number of tokens to which a tokenizer cuts each text, if any."""
    check_layout(document, {"truncation": ({"max_length": int}, None, Absent)}, TOKENIZER)
    truncation = document.get("truncation") or {}
    if truncation.get("direction") == "Left":
        raise ValueError("its tokenizer cuts off the start of long texts, which fastvec cannot do")
    return truncation.get("max_length")


def _files_ending(folder: str, suffix: str) -> list[str]:
    """Return the names of a folder's visible files that have a suffix."""
    if paths.is_url(folder):
        system, inner = paths.file_system(folder)
        names = list(map(os.path.basename, system.ls(inner, detail=False)))
    else:
        names = os.listdir(folder)
    return sorted(name for name in names if name.endswith(suffix) and not is_hidden(name))


def _find_file(folder: str, usual_name: str, advice: str) -> str:
    """Return the path of the file with the usual name, or else of the only one with its suffix."""
    if paths.exists(path := paths.join(folder, usual_name)):
        return path
    names = _files_ending(folder, os.path.splitext(usual_name)[1])
    names = [name for name in names if name not in (CONFIG, MODULES, SENTENCE_CONFIG)]
    if not names:
        raise ValueError(f"it has no {usual_name}, which a static sentence model needs")
    if len(names) > 1:
        raise ValueError(f"any of {', '.join(names):.200} could be {advice}")
    return paths.join(folder, names[0])


def _find_table(tensors: dict[str, np.ndarray]) -> np.ndarray:
    """Return a row for each token, with model2vec's `mapping` and `weights` applied."""
    if "embeddings.indices" in tensors:
        raise ValueError("it is a sparse model, and fastvec runs only dense ones; use model2vec")
    matrices = [tensor for tensor in tensors.values() if tensor.ndim == 2]
    if len(matrices) > 1:
        raise ValueError(f"it has {len(matrices)} matrices in place of one table, so {TRANSFORMER}")
    if not matrices:
        raise ValueError("it has no matrix, which would be the table of the tokens' vectors")
    table = matrices[0]
    mapping = tensors.get("mapping")
    weights = tensors.get("weights")
    # float16 holds every int8 exactly.
    is_small = weights is None and (table.itemsize == 1 or table.dtype == np.float16)
    with np.errstate(over="ignore", invalid="ignore"):  # The caller names any row that overflows.
        table = table.astype(np.float16 if is_small else np.float32, copy=False)
        if mapping is not None:
            is_valid = mapping.ndim == 1 and mapping.dtype.kind in "iu"
            if not is_valid or ((mapping < 0) | (mapping >= len(table))).any():
                raise ValueError(f"its mapping does not fit its table of {len(table):,} rows")
            table = table[mapping]
        if weights is not None:
            if weights.shape != table.shape[:1]:
                raise ValueError(f"it has {weights.size:,} weights for {len(table):,} tokens")
            table *= weights.astype(np.float32)[:, None]
    return table
