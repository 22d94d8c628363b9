"""The phrases in gensim's files join as they do in gensim."""

import numpy as np
import pytest
from gensim import models

import fastvec as fv
from fastvec.text.phrases import from_gensim
from tests import gensim_layouts as old

WORDS = ["a", "b", "c", "é", "日本", "of", "the", "a_b", "b_c", "_", "a_", "of_c", "ab"]


def random_lines(seed):
    rng = np.random.default_rng(seed)
    return [rng.choice(WORDS, rng.integers(9)).tolist() for _ in range(400)]


def load_saved(theirs, tmp_path, **options):
    theirs.save(str(tmp_path / "p"), **options)
    return fv.load(tmp_path / "p")


@pytest.mark.parametrize("scoring", [{"threshold": 0.03}, {"scoring": "npmi", "threshold": -0.03}])
@pytest.mark.parametrize("connectors", [(), ("of", "the")])
@pytest.mark.parametrize("delimiter", ["_", "__", " ", ""])
def test_phrases_join_as_in_gensim(tmp_path, scoring, connectors, delimiter):
    theirs = models.Phrases(
        random_lines(0), min_count=2, connector_words=connectors, delimiter=delimiter, **scoring
    )
    lines = random_lines(1)
    for saved in [theirs, theirs.freeze()] if delimiter else [theirs]:
        expected = [saved[line] for line in lines]
        assert expected != lines
        for protocol in 2, 4:
            ours = load_saved(saved, tmp_path, pickle_protocol=protocol)
            assert ours.apply(lines) == expected
        assert [ours[line] for line in lines[:20]] == expected[:20]
        ours.save(tmp_path / "p.fv")
        assert list(fv.Phrases.load(tmp_path / "p.fv").transform(lines)) == expected


def test_options_and_scores_carry_over(tmp_path):
    lines = [[word for word in line if "_" not in word] for line in random_lines(0)]
    options = {"min_count": 3, "threshold": 0.02, "connector_words": ["of"], "delimiter": "+"}
    theirs = models.Phrases(lines, **options)
    theirs.save(str(tmp_path / "p"))
    ours = fv.Phrases.load(tmp_path / "p")
    assert ours.get_params() == fv.Phrases(**options).get_params()
    assert ours.phrases_ == theirs.export_phrases() != {}
    for load in fv.Vectors.load, lambda path: fv.load(path, limit=1):
        with pytest.raises(ValueError, match="holds gensim's Phrases, and no vectors"):
            load(tmp_path / "p")


def test_an_empty_model_joins_nothing(tmp_path):
    for saved in models.Phrases(), models.Phrases().freeze():
        assert load_saved(saved, tmp_path)[["a", "b"]] == ["a", "b"]


def test_phrases_in_another_unicode_form_are_joined(tmp_path):
    line = ["cafe\u0301", "noir"]
    theirs = models.Phrases([line] * 9, min_count=1, threshold=0.1)
    assert load_saved(theirs, tmp_path)[line] == ["café_noir"]


def pair_count(worda_count, wordb_count, bigram_count, len_vocab, min_count, corpus_word_count):
    return bigram_count


def test_a_scoring_function_carries_over_only_frozen(tmp_path):
    theirs = models.Phrases([["a", "b"]] * 3 + [["c", "d"]], threshold=2, scoring=pair_count)
    with pytest.raises(ValueError, match=r"pair_count', which is not run; call freeze\(\)"):
        load_saved(theirs, tmp_path)
    with pytest.warns(UserWarning, match="pair_count' does not carry over"):
        assert load_saved(theirs.freeze(), tmp_path)[[*"abcd"]] == ["a_b", "c", "d"]


PARTS = "café".encode(), b"of", b"x"


@pytest.mark.parametrize("python2", [False, True])
@pytest.mark.parametrize(
    "saved",
    [
        old.phrases("Phrases", vocab={b"": 1, PARTS[0]: 3, b"x": 3, b"_".join(PARTS): 3}),
        old.phrases("Phraser", phrasegrams={PARTS: (3, 0.9)}, scoring="default"),
        old.phrases("Phraser", phrasegrams={PARTS: np.float64(0.9)}),
    ],
)
def test_old_layouts_load(tmp_path, saved, python2):
    (tmp_path / "p").write_bytes(old.dumps(saved, python2))
    assert fv.load(tmp_path / "p")[["x", "café", "of", "x"]] == ["x", "café_of_x"]


def test_a_key_with_too_many_splits_is_refused(tmp_path):
    key = b"a_" * int(from_gensim.MAX_SPLIT_CHARACTERS**0.5)
    (tmp_path / "p").write_bytes(old.dumps(old.phrases("Phrases", vocab={key: 9})))
    with pytest.raises(ValueError, match="split in too many ways"):
        fv.load(tmp_path / "p")
