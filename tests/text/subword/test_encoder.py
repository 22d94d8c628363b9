"""Tokenizing word by word gives what the library gives for whole texts."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec.io.formats.tokenizer_json import parse_tokenizer_json
from fastvec.text.subword import encoder
from fastvec.text.subword.parsing import parse_definition
from tests.static_models import KINDS, TEXTS, make_model, save_model, tokenizer_json, tokenizers

FRAGMENTS = [
    *" ".join(TEXTS).split(),
    *[" "] * 40,
    *"\t\n\r\0\x0b\x1c\x7f\x85\xa0\u2003\u3000\u200b\u200d\ufeff\u0301\u0600\ufffd▁Ġİßﬁ😀'.1sl#",
    *["  ", "'ll", "'re", "[UNK]", "[cls]", "[CLS]", "<s>", "<mask>", "zq", "ZQ", "new york"],
    *["cat" * 34, "é" * 101, "the" * 100, "mat." * 300],
]
ODD_TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=12).map("".join)


def make_encoder(document):
    content = parse_tokenizer_json(json.dumps(document).encode(), "tokenizer.json")
    return encoder.SubwordEncoder(parse_definition(content)[0])


@cache
def both(kind):
    text = tokenizer_json(kind)
    return make_encoder(json.loads(text)), tokenizers.Tokenizer.from_str(text)


def assert_same_ids(ours, theirs, texts):
    ids, offsets = ours.encode(texts, np.arange(1000, dtype=np.int32), 10**9, 10**9)
    expected = [theirs.encode(text, add_special_tokens=False).ids for text in texts]
    assert [part.tolist() for part in np.split(ids, offsets[1:-1])] == expected


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(ODD_TEXTS, min_size=1, max_size=8))
def test_ids_are_the_librarys_for_odd_texts(kind, texts):
    assert_same_ids(*both(kind), texts)


@pytest.mark.parametrize("kind", KINDS)
def test_ids_are_the_librarys_for_many_mixtures(kind):
    rng = np.random.default_rng(0)
    short = FRAGMENTS[:-3]
    texts = ["".join(short[i] for i in row) for row in rng.integers(len(short), size=(1500, 6))]
    assert_same_ids(*both(kind), texts)


@pytest.mark.parametrize("kind", KINDS)
def test_only_safe_tokenizers_go_word_by_word(kind):
    assert (both(kind)[0].rules is not None) == KINDS[kind][3]


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama", "t5"])
def test_usual_texts_do_not_make_the_library_load_its_vocabulary(kind):
    ours = make_encoder(json.loads(tokenizer_json(kind)))
    assert_same_ids(ours, both(kind)[1], [*TEXTS, "a ☃ b\n"])
    assert ours._whole is None


@pytest.mark.parametrize("kind", ["bert", "bert-cased"])
def test_berts_normalizer_needs_no_library_for_ascii(kind):
    steps = make_encoder(json.loads(tokenizer_json(kind)))._steps
    theirs = both(kind)[1]
    for text in [*map(chr, range(128)), "".join(map(chr, range(128))), " A\r\n\0b  "]:
        assert steps.normalize(text) == theirs.normalizer.normalize_str(text)
    assert steps._built is None
    assert steps.settings.items() <= json.loads(theirs.to_str()).items()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {"ignore_merges": True, "merges": []}),
        ("llama", {"ignore_merges": True}),
        ("gemma", {"unk_token": None}),
        ("gemma", {"fuse_unk": True}),
        ("gpt2", {"end_of_word_suffix": "</w>"}),
        ("bert", {"max_input_chars_per_word": 4}),
        ("bert", {"continuing_subword_prefix": ""}),
        ("t5", {"byte_fallback": True}),
    ],
)
def test_the_options_of_a_model_are_followed(kind, options):
    document = json.loads(tokenizer_json(kind))
    document["model"] |= options
    theirs = tokenizers.Tokenizer.from_str(json.dumps(document))
    assert_same_ids(make_encoder(document), theirs, [*TEXTS, "☃☃ c☃at ☃"])


@pytest.mark.parametrize("added", ["a-b", "c++", ".net", "É!"])
@pytest.mark.parametrize("normalized", [False, True])
def test_words_are_cut_at_punctuation_but_not_inside_added_tokens(added, normalized):
    theirs = tokenizers.Tokenizer.from_str(tokenizer_json("bert"))
    theirs.add_tokens([tokenizers.AddedToken(added, normalized=normalized)])
    ours = make_encoder(json.loads(theirs.to_str()))
    assert b"," in ours.rules.word_starts
    texts = [f"{a}{added}{b}" for a in ("", "cat", "(", "a ") for b in ("", "s", ",", "]")]
    assert_same_ids(ours, theirs, [*texts, *map(str.swapcase, texts), "a,[CLS],b a=\u0338b"])


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama"])
def test_words_may_end_anywhere_in_a_block(kind):
    text = "a,b. " * 40 + "the cat's  on the mat " * 6 + "!" * 140
    assert_same_ids(*both(kind), [text[i:] for i in range(70)] + [text[:i] for i in range(480)])


def test_the_cache_stays_within_its_bound(monkeypatch):
    monkeypatch.setattr(encoder, "MAX_CACHED_WORDS", 9000)
    ours = make_encoder(json.loads(tokenizer_json("gpt2")))
    sizes = []
    for start in range(0, 20_000, 4000):
        words = [f"cat{i}" + "mat" * (i % 7) for i in range(start, start + 4000)]
        assert_same_ids(ours, both("gpt2")[1], [" ".join(words + words[:9])])
        sizes.append(len(ours.idle_caches[0]))
    assert 8000 <= max(sizes) <= 9000


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["llama", "crossing"])
def test_threads_and_forks_share_a_model(tmp_path, kind):
    model = make_model(kind)
    vectors = fv.load(save_model(model, tmp_path))
    texts = [f"{TEXTS[i % 4]} {i}é" for i in range(4000)]
    expected = model.encode(texts)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda n: vectors.embed(texts, n_jobs=n), [1, 2, 3]):
            np.testing.assert_allclose(result, expected, atol=1e-5)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(not np.allclose(vectors.embed(texts, n_jobs=2), expected, atol=1e-5))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_words_are_not_taken_for_a_static_models_tokens():
    model = fv.load(Path(__file__).parents[2] / "stored/static-models/bpe.fv")
    with pytest.raises(ValueError, match="'cat' is no token of this model"):
        model.embed([["the", "cat"]])
    for embed in model.embed, fv.TextEmbedder(model).fit_transform:
        with pytest.raises(TypeError, match="a Corpus holds words"):
            embed(fv.Corpus(["the"]))
