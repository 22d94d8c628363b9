import numpy as np
import pyarrow as pa
import pytest

import fastvec as fv
from fastvec.embed.classifier.inputs import tokenizing
from fastvec.embed.classifier.inputs.tokenizing import FASTTEXT_RULES, encode_corpus
from tests.labelled import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS, classifier, label_lines

RAW = [f"{text.capitalize()}, really!" for text in TEXTS]
RAW_LOWER = [text.lower() for text in RAW]
TOKENISED = [f"{text} , really !" for text in TEXTS]


def text_options(model):
    return model.options_["tokenizer"], model.options_["lowercase"]


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (RAW, {}, ("words", True)),
        (pa.array(RAW), {}, ("words", True)),
        (list(map(str.encode, RAW)), {}, ("words", True)),
        (RAW_LOWER, {}, ("words", True)),
        (TOKENISED, {}, ("whitespace", False)),
        (RAW, {"lowercase": False}, ("words", False)),
        (RAW, {"tokenizer": "whitespace"}, ("whitespace", True)),
        (RAW_LOWER, {"tokenizer": "whitespace"}, ("whitespace", False)),
        (RAW, {"tokenizer": "whitespace", "lowercase": False}, ("whitespace", False)),
        (TOKENISED, {"tokenizer": "words"}, ("words", True)),
        ([text.split() for text in RAW], {}, ("whitespace", False)),
    ],
)
def test_the_rules_follow_the_text(texts, options, expected):
    model = classifier(epochs=1, **options).fit(texts, LABELS)
    assert text_options(model) == expected
    assert (model._fit.model.features.tokenizer is None) == (expected == ("whitespace", False))


def test_a_tokenised_start_does_not_hide_raw_text(monkeypatch):
    monkeypatch.setattr(tokenizing, "SAMPLE_CHARACTERS", 100)
    texts = TEXTS[:20] + RAW[20:]
    model = classifier().fit(iter(texts), LABELS)
    expected = classifier(tokenizer="words").fit(texts, LABELS)
    np.testing.assert_array_equal(model.predict_proba(RAW), expected.predict_proba(RAW))


def test_under_fasttexts_rule_the_corpus_has_the_tokens_that_prediction_sees():
    texts = ["A\u00a0b e\u0301\x1cc\0d\ne\vf", "a __label__x b </s> c", "", "\ufeffa"]
    assert list(encode_corpus(texts, FASTTEXT_RULES, 1, False)) == [
        ["A\u00a0b", "e\u0301\x1cc", "d", "e", "f"],
        ["a", "b"],
        [],
        ["\ufeffa"],
    ]


def test_a_function_splits_the_lines_of_a_file_without_their_labels(tmp_path):
    def joined(texts):
        return [text.replace(" ", "+") for text in texts]

    (tmp_path / "lines.txt").write_text(label_lines(joined(TEXTS), LABELS))
    model = classifier(tokenizer=lambda text: text.strip().split("+")).fit(tmp_path / "lines.txt")
    assert model.score(joined(NEW_TEXTS), NEW_LABELS) == 1


def test_unsegmented_chinese_gets_character_ngrams():
    rng = np.random.default_rng(0)
    fillers = ["".join(row) for row in rng.choice([*"我们这本书的是了在有人他"], (300, 8))]
    y = np.arange(300) % 2
    texts = [f"{x[:4]}{['喜欢', '讨厌'][i]}{x[4:]}。" for x, i in zip(fillers, y, strict=True)]
    model = classifier().fit(texts[:200], y[:200])
    assert model.options_["subwords"] is not None
    assert model.score(texts[200:], y[200:]) > 0.95
    with pytest.raises(ValueError, match="mostly unsegmented Chinese"):
        classifier(subwords=None).fit(texts, y)


def test_a_corpus_brings_its_own_tokenizer():
    corpus = fv.Corpus(RAW, tokenizer="words", lowercase=True, stop_words=["really"])
    model = classifier().fit(corpus, LABELS)
    assert text_options(model) == ("words", True)
    np.testing.assert_array_equal(model.predict_proba(RAW), model.predict_proba(TEXTS))
    np.testing.assert_array_equal(model.predict_proba(corpus), model.predict_proba(TEXTS))
    model.partial_fit(corpus[:50], LABELS[:50])
    for wrong in model, classifier(tokenizer="words"):
        with pytest.raises(ValueError, match="the Corpus has tokenizer='whitespace', but"):
            wrong.partial_fit(fv.Corpus(RAW), LABELS)
