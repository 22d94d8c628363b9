"""The target for static sentence models, which damages one file of a folder."""

import json
from functools import partial

import fastvec as fv
from tests.fuzz.mutations import mutate_bytes

KINDS = ["bert", "gpt2", "llama", "t5", "word-level", "phrases"]
FILES = ["tokenizer.json", "model.safetensors", "config.json", "modules.json"]
ODD_VALUES = [None, True, -1, 0, 7, 2**31, 2**70, 0.5, "", " ", "é", "\ud800", "a" * 300, [], {}]


def mutate_model_file(data, rng):
    """Damage the bytes, or more often change one value of a JSON file, which then still parses."""
    if not data.startswith((b"{", b"[")) or not data.rstrip().endswith((b"}", b"]")):
        return mutate_bytes(data, rng)
    if rng.random() < 0.2:
        return mutate_bytes(data, rng)
    document = value = json.loads(data)
    while True:
        parent = value
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        value = parent[key]
        if not (isinstance(value, dict | list) and value) or rng.random() < 0.15:
            break
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


def _load_folder(files, damaged_name, texts, path, rng):
    """Open a folder of `files`, in which the file at `path` stands for one of them."""
    folder = path.with_name("model")
    folder.mkdir(exist_ok=True)
    for name, data in (files | {damaged_name: path.read_bytes()}).items():
        (folder / name).write_bytes(data)
    model = fv.load(folder)
    yield lambda: model.embed(texts)
    yield lambda: model.embed(rng.choice(texts), weighting="sif")
    yield lambda: model.embed([model.tokenize(text) for text in texts])
    yield lambda: model.head(rng.choice([1, 50])).embed(texts)
    yield lambda: model.extend(fv.Vectors(["new word", "##zz"], model.matrix[:2])).embed(texts)
    yield lambda: model.save(path.with_name("copy.fv"))
    yield lambda: fv.load(path.with_name("copy.fv")).embed(texts)


def static_models(folder):
    from tests.static_models import TEXTS, make_model, save_model  # These need model2vec.

    texts = [*TEXTS, "", "[CLS] <mask> zq ☃", "cat" * 400]
    seeds = []
    for kind in KINDS:
        saved = save_model(make_model(kind, dim=3, normalize=True), folder / kind)
        files = {name: (saved / name).read_bytes() for name in FILES}
        for name in FILES + FILES[:1] * 4:  # The tokenizer has the most to get wrong.
            seeds.append((files[name], partial(_load_folder, files, name, texts)))
    return seeds
