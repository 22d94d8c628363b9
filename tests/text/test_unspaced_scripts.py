"""Text without spaces is segmented, or refused with advice that works for its script."""

import re
import sys

import pytest

import fastvec as fv

WORDS = {
    "Chinese": "我们 喜欢 这个 酒店 的 房间",
    "Japanese": "私 は 東京 の 大学 で 日本語 を 学ぶ",
    "Thai": "ฉัน ชอบ กิน ข้าว ผัด มาก ที่สุด",
    "Lao": "ຂ້ອຍ ມັກ ຮຽນ ພາສາ ລາວ",
    "Khmer": "ខ្ញុំ ចូលចិត្ត រៀន ភាសា ណាស់",
    "Burmese": "ကျွန်တော် ထမင်းစား ချင် တယ်",
}
READERS = [
    lambda texts, name=None: fv.Corpus(texts, tokenizer=name or "whitespace").keys,
    lambda texts, name=None: fv.Corpus(texts, tokenizer=name or "words").keys,
    lambda texts, name=None: fv.TfidfVectorizer(tokenizer=name).fit(texts).vocabulary_,
]


def advised(error):
    return re.search(r'tokenizer="(\w+)"', str(error.value))[1]


@pytest.mark.parametrize("script", WORDS)
@pytest.mark.parametrize("read", READERS)
def test_the_advice_names_the_script_and_segments_it(script, read):
    texts = [WORDS[script].replace(" ", "")] * 3
    with pytest.raises(ValueError, match=f"unsegmented {script},") as error:
        read(texts)
    assert set(read(texts, advised(error))) == set(WORDS[script].split())


@pytest.mark.parametrize("script", WORDS)
@pytest.mark.parametrize("read", READERS)
def test_segmented_text_and_a_stray_sentence_pass(script, read):
    assert len(read([WORDS[script]])) > 0
    assert "cat" in read(["the cat sat"] * 20 + [WORDS[script].replace(" ", "")])


@pytest.mark.parametrize("text", ["これはとてもおいしいですね", "日本経済新聞社の東京本社で"])
def test_kana_alone_or_among_many_han_are_japanese(text):
    with pytest.raises(ValueError, match=r"unsegmented Japanese.*icu"):
        fv.Corpus([text])


def test_long_words_of_katakana_and_korean_pass():
    assert fv.Corpus(["コンピューター インターネット 안녕하십니까"]).n_tokens == 3


def test_scripts_that_have_no_dictionary():
    tibetan = ["བཀྲ་ཤིས་བདེ་ལེགས་ཕུན་སུམ་ཚོགས།"]
    with pytest.raises(ValueError, match="unsegmented Tibetan") as error:
        fv.Corpus(tibetan)
    assert fv.Corpus(tibetan, tokenizer=advised(error))[0][:2] == ["བཀྲ", "ཤིས"]
    with pytest.raises(ValueError, match=r"unsegmented Javanese.*no segmenter"):
        fv.Corpus(["ꦲꦤꦕꦫꦏꦢꦠꦱꦮꦭ" * 3])
    assert fv.Corpus(["ꦲꦤꦕꦫꦏꦢꦠꦱꦮꦭ" * 3], tokenizer=str.split).n_tokens == 1


@pytest.mark.parametrize("script", ["Japanese", "Thai"])
def test_a_model_refuses_clauses_only_in_its_own_script(script, tmp_path):
    words = WORDS[script].split()
    text = "".join(words)
    trainer = fv.Word2Vec(4, min_count=1, subsample=0)
    vectors = trainer.fit([WORDS[script]] * 3).vectors_
    with pytest.raises(ValueError, match=f"unsegmented {script}"):
        vectors.embed(text)
    assert not vectors.embed(WORDS["Khmer"].replace(" ", "")).any()
    with pytest.raises(ValueError, match=f"unsegmented {script}"):
        fv.CountVectorizer(tokenizer="words").fit([WORDS[script]]).transform([text])
    trainer.fit(fv.Corpus([text] * 3, tokenizer="icu")).vectors_.save(tmp_path / "v.fv")
    vectors = fv.load(tmp_path / "v.fv")
    assert vectors.embed(text + "。") == pytest.approx(vectors[words].mean(axis=0), abs=1e-6)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    with pytest.raises(ImportError, match="'icu' extra"):
        fv.Corpus(["猫"], tokenizer="icu")
