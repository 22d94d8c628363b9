"""Static sentence models give the values of the libraries that own them."""

import copy
import json
import pickle
import sys

import numpy as np
import pytest

import fastvec as fv
from tests.static_models import (
    KINDS,
    TEXTS,
    make_model,
    model2vec,
    save_model,
    tokenizer_json,
    tokenizers,
)

save_file = pytest.importorskip("safetensors.numpy").save_file

SAMPLES = [
    *TEXTS,
    "",
    " ",
    "☃",
    "☃ ☃ ☃ the cat",
    "[CLS] <s> [UNK] cat",
    " ".join(TEXTS * 20),
    " " * 200 + "a",
]


@pytest.fixture
def folder(tmp_path):
    return save_model(make_model("bert", normalize=True), tmp_path / "model")


def library_means(tokenizer, table, texts):
    """Return the mean of every token's row, as sentence-transformers and WordLlama compute it."""
    ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    return np.array([table[row].sum(axis=0, dtype=float) / max(len(row), 1) for row in ids])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"max_length": 5, "normalize": True}, {"max_length": None}]
)
def test_embed_equals_model2vec(tmp_path, kind, options):
    model = make_model(kind, **options)
    vectors = fv.load(save_model(model, tmp_path))
    assert vectors.keys() == model.tokens
    np.testing.assert_allclose(vectors.embed(SAMPLES), model.encode(SAMPLES), atol=1e-5)
    expected = [[model.tokens[i] for i in ids] for ids in model.tokenize(SAMPLES)]
    assert list(map(vectors.tokenize, SAMPLES)) == expected


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8"])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_quantized_tables(tmp_path, dtype, is_clustered):
    model = make_model("bert", normalize=True)
    if is_clustered:
        rng = np.random.default_rng(1)
        model.token_mapping = rng.integers(9, size=len(model.tokens))
        model.weights = rng.random(len(model.tokens))
        model.embedding = model.embedding[:9]
    model = model2vec.model.quantize_model(model, quantize_to=dtype)
    vectors = fv.load(save_model(model, tmp_path))
    if dtype == "float16":  # model2vec would round its results to the type of the table.
        model.embedding = model.embedding.astype(np.float32)
    np.testing.assert_allclose(vectors.embed(SAMPLES), model.encode(SAMPLES), atol=1e-5)


@pytest.mark.parametrize("subfolder", ["", "0_StaticEmbedding"])
def test_sentence_transformers_counts_unknown_tokens(tmp_path, subfolder):
    model = make_model("bert")
    model.tokenizer.enable_truncation(20)
    (tmp_path / subfolder).mkdir(exist_ok=True)
    model.tokenizer.save(str(tmp_path / subfolder / "tokenizer.json"))
    save_file({"embedding.weight": model.embedding}, tmp_path / subfolder / "model.safetensors")
    modules = [{"path": subfolder, "type": "sentence_transformers.models.StaticEmbedding"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    expected = library_means(model.tokenizer, model.embedding, SAMPLES)
    np.testing.assert_allclose(fv.load(tmp_path).embed(SAMPLES), expected, atol=1e-5)

    modules.append({"path": "1_Normalize", "type": "sentence_transformers.models.Normalize"})
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    with pytest.warns(UserWarning, match="prompt 'query: '"):
        assert np.linalg.norm(fv.load(tmp_path).embed("the cat")) == pytest.approx(1)


def test_a_table_with_a_tokenizer_file(tmp_path):
    model = make_model("llama")
    table = model.embedding.astype(np.float16)
    save_file({"embedding.weight": table}, tmp_path / "l2.safetensors")
    (tmp_path / "l2.json").write_bytes(b"\xef\xbb\xbf" + tokenizer_json("llama").encode())
    expected = library_means(model.tokenizer, table, SAMPLES)
    pair = fv.load(tmp_path / "l2.safetensors", tokenizer=tmp_path / "l2.json")
    for vectors in pair, fv.Vectors.load(tmp_path):
        np.testing.assert_allclose(vectors.embed(SAMPLES), expected, atol=1e-5)
    assert len(fv.load(tmp_path, limit=7)) == 7
    with pytest.raises(ValueError, match="pass tokenizer="):
        fv.load(tmp_path / "l2.safetensors")
    (tmp_path / "other.json").write_text(tokenizer_json("gpt2") * 2)
    with pytest.raises(ValueError, match=r"any of l2\.json, other\.json"):
        fv.load(tmp_path)


def test_a_model_on_the_hub(folder, monkeypatch):
    requests = []

    def snapshot_download(repository, *, allow_patterns, revision, **options):
        requests.append((repository, revision, options, "model.safetensors" in allow_patterns))
        return str(folder)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert fv.load("hf://owner/name@v1", storage_options={"token": "t"}) == fv.load(folder)
    assert requests[-1] == ("owner/name", "v1", {"token": "t"}, True)
    (folder / "config.json").write_text('{"num_hidden_layers": 6}')
    with pytest.raises(ValueError, match="hf://owner/big: it is a transformer"):
        fv.load("hf://owner/big")
    assert requests[2:] == [("owner/big", None, {}, False)]


@pytest.mark.parametrize("kind", ["bert", "llama", "t5", "phrases"])
def test_copies_keep_the_tokenizer(tmp_path, kind):
    model = make_model(kind, dim=400, max_length=9, normalize=True)
    vectors = fv.load(save_model(model, tmp_path / "model"))
    vectors.save(tmp_path / "v.fv")
    opened = fv.load(tmp_path / "v.fv")
    opened.save(tmp_path / "again", "model2vec")
    fv.TextEmbedder(opened).fit([]).save(tmp_path / "embedder.fv")
    copies = opened, pickle.loads(pickle.dumps(opened)), copy.deepcopy(opened)
    results = [other.embed(SAMPLES) for other in (*copies, fv.load(tmp_path / "again"))]
    results.append(fv.TextEmbedder.load(tmp_path / "embedder.fv").transform(SAMPLES))
    results.append(model2vec.StaticModel.from_pretrained(tmp_path / "again").encode(SAMPLES))
    for result in results:
        np.testing.assert_allclose(result, model.encode(SAMPLES), atol=1e-5)


def test_every_form_of_input(tmp_path):
    vectors = fv.load(save_model(make_model("gpt2", normalize=True), tmp_path))
    expected = vectors.embed(TEXTS)
    mixed = [TEXTS[0], vectors.tokenize(TEXTS[1]), TEXTS[2].encode(), np.str_(TEXTS[3])]
    for texts in iter(TEXTS), np.array(TEXTS)[:, None], mixed:
        np.testing.assert_array_equal(vectors.embed(texts), expected)
    assert not vectors.embed([None, np.nan, []]).any()
    assert vectors.embed([]).shape == (0, vectors.dim)
    np.testing.assert_array_equal(vectors.embed("THE", lowercase=True), vectors.embed("the"))
    np.testing.assert_allclose(vectors.embed("a", "words"), vectors.embed("a"), atol=1e-6)
    assert not np.allclose(vectors.embed(TEXTS, weighting="sif"), expected)
    with pytest.raises(ValueError, match="half of a character"):
        vectors.embed("a \ud83d")
    with pytest.raises(TypeError, match="not their ids"):
        vectors.embed([[1, 2]])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", lambda x: x | {"n_layer": 2}, "it is a transformer"),
        ("config.json", lambda x: x | {"max_length": -1}, "max_length"),
        ("modules.json", lambda x: [*x, {"path": "2", "type": "Dense"}], "Normalize, Dense"),
        ("modules.json", lambda x: [x[0] | {"path": "../x"}], "no subfolder"),
        ("tokenizer.json", lambda x: json.loads(tokenizer_json("gpt2")), "different models"),
        ("tokenizer.json", lambda x: x | {"normalizer": {"type": "New"}}, "cannot use"),
        ("tokenizer.json", lambda x: x | {"model": {"vocab": {"a": "b"}}}, "damaged"),
        ("tokenizer.json", lambda x: [], "damaged"),
        ("tokenizer.json", lambda x: x | {"piece_normalizer": {"type": "PrefixSpace"}}, "1.0"),
        ("tokenizer.json", lambda x: x | {"model": x["model"] | {"byte_level": True}}, "1.0"),
    ],
)
def test_wrong_settings_are_refused(folder, name, change, message):
    (folder / name).write_text(json.dumps(change(json.loads((folder / name).read_bytes()))))
    with pytest.raises(ValueError, match=message):
        fv.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"embeddings": x * np.float32("nan")}, "NaN"),
        (lambda x: {"embeddings": x, "layer": x + 1}, "transformer"),
        (lambda x: {"embeddings": x, "weights": np.ones(3)}, "3 weights"),
        (lambda x: {"embeddings": x, "mapping": np.full(len(x), -1)}, "mapping"),
        (lambda x: {"embeddings.indices": np.arange(3)}, "sparse"),
    ],
)
def test_wrong_tables_are_refused(folder, change, message):
    save_file(change(fv.load(folder).matrix), folder / "model.safetensors")
    with pytest.raises(ValueError, match=message):
        fv.load(folder)


@pytest.mark.parametrize("kind", ["bert", "llama", "t5"])
def test_damaged_files_load_or_give_a_value_error(tmp_path, kind):
    save_model(make_model(kind, dim=2), tmp_path)
    rng = np.random.default_rng(0)
    n_refused = 0
    for path in [tmp_path / "tokenizer.json", tmp_path / "model.safetensors"] * 60:
        whole = path.read_bytes()
        place = int(rng.integers(len(whole)) * rng.random())
        piece = rng.choice([b"", b"0", b"-", b"x", b"99", b"null"])
        path.write_bytes(whole[:place] + piece + whole[place + 1 :] * (rng.random() < 0.9))
        try:
            assert np.isfinite(fv.load(tmp_path).embed(TEXTS)).all()
        except ValueError:
            n_refused += 1
        path.write_bytes(whole)
    assert n_refused > 30


def test_bfloat16_is_read(folder):
    table = fv.load(folder).matrix
    upper = (table.view(np.uint32) >> 16).astype("<u2")
    entry = {"dtype": "BF16", "shape": table.shape, "data_offsets": [0, upper.nbytes]}
    header = json.dumps({"embeddings": entry}).encode()
    data = len(header).to_bytes(8, "little") + header + upper.tobytes()
    (folder / "model.safetensors").write_bytes(data)
    np.testing.assert_allclose(fv.load(folder).matrix, table, rtol=2**-7)


def test_the_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, tokenizers.__name__, None)
    with pytest.raises(ImportError, match="'static' extra"):
        fv.load(folder)


def test_a_library_that_is_too_new_is_named(folder, monkeypatch):
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(ImportError, match=r'1\.0\.1; run `pip install "tokenizers<1"`'):
        fv.load(folder).embed("café")


@pytest.mark.parametrize("subfolder", ["absent", "a" * 300])
def test_a_missing_subfolder_is_named(tmp_path, subfolder):
    save_model(make_model("bert"), tmp_path)
    modules = [{"type": "sentence_transformers.models.StaticEmbedding", "path": subfolder}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ValueError, match="lacks the subfolder 'a"):
        fv.load(tmp_path)


@pytest.mark.parametrize(("kind", "token"), [("bert", "the"), ("gpt2", "Ġthe"), ("llama", "▁the")])
def test_word_keys_gives_the_token_of_a_whole_word(tmp_path, kind, token):
    vectors = fv.load(save_model(make_model(kind), tmp_path))
    words = ["the", "catmatcat", "two words", "", "\udcff"]
    assert vectors.word_keys(words) == [token, None, *words[2:]]
    with pytest.raises(TypeError, match=r"pass \['the'\]"):
        vectors.word_keys("the")


def test_an_unknown_word_is_not_taken_for_the_unknown_token(folder):
    vectors = fv.load(folder / "model.safetensors", tokenizer=folder / "tokenizer.json")
    assert vectors.tokenize("☃") == ["[UNK]"]
    assert vectors.word_keys(["☃", "The"]) == ["☃", "the"]
