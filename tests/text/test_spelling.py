"""Words stay whole in every alphabet, and a word has one key."""

import pickle
import sys
import unicodedata
from pathlib import Path

import pytest
from icu4py.breakers import WordBreaker

import fastvec as fv
from fastvec.text.spelling import FIRST_RULES
from fastvec.text.splitters import WordSplitter
from fastvec.text.tokenizer import Tokenizer
from fastvec.vectors.internal import tokenizer_of

WHOLE_WORDS = [
    *["col·lecció", "in·hèrn", "hy‧phen", "a‿b", "ma˥˩", "ինչո՞ւ", "ამ_ას"],
    *["צה״ל", 'צה"ל', 'צַהַ"ל', "ג׳ירפה", "וכו׳"],
    *["র\u200d্যাব", "അവന്\u200d", "می\u200cخواهم", "ᠬᠠᠷ\u180eᠠ"],
]


def split(text, tmp_path, **options):
    """Return the tokens of a text, which must be the same by every way of reading it."""
    (tmp_path / "text.txt").write_text(text, "utf-8")
    tokens = fv.Corpus(tmp_path / "text.txt", tokenizer="words", **options)[0]
    phrases = fv.Phrases().fit(fv.Corpus([text], tokenizer="words", **options))
    phrases.save(tmp_path / "phrases.fv")
    for model in phrases, fv.load(tmp_path / "phrases.fv"), pickle.loads(pickle.dumps(phrases)):
        assert model[text] == tokens
    fv.CountVectorizer(tokenizer="words", **{"lowercase": False} | options).fit([text]).save(
        tmp_path / "counts.fv"
    )
    assert fv.load(tmp_path / "counts.fv").build_analyzer()(text) == tokens
    return tokens


@pytest.mark.parametrize("word", WHOLE_WORDS)
def test_a_word_stays_whole(word, tmp_path):
    assert split(f'("{word}", {word}.)', tmp_path) == [word, word]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("·a· b · c 3·4 马克·吐温 한·미", ["a", "b", "c", "3", "4", "马克", "吐温", "한", "미"]),
        ('he said"no"צה"a', ["he", "said", "no", "צה", "a"]),
        ("end.Next a:b c\u200bd", ["end", "Next", "a", "b", "c", "d"]),
        ("o‘zbek ‘don’t’", ["o'zbek", "don't"]),
        ("ab\u2060c \u200fשל\u200fום\u200f e\u00ad\u0301", ["abc", "שלום", "é"]),
        ("کتاب\u200c می\u200c\u200cروم", ["کتاب", "می\u200cروم"]),
    ],
)
def test_what_separates_words_and_what_is_no_part_of_a_key(text, tokens, tmp_path):
    assert split(text, tmp_path) == tokens


def test_what_unicode_keeps_between_two_letters_stays_but_for_stops_and_colons():
    cut = ""
    for character in map(chr, range(0x10000)):
        word = f"a{character}b"
        is_sign = unicodedata.category(character) not in ("Cs", "Cn", "Co", "So")
        if is_sign and WordSplitter().split(word) != [word] and [*WordBreaker(word, "")] == [word]:
            cut += character
    # ICU also keeps the punctuation of Tai Tham and its like, for which it has no dictionary.
    assert {c for c in cut if not unicodedata.name(c).startswith(("TAI ", "MYANMAR"))} <= set(
        ".․﹒．:︓﹕：@¸٫゠\u202f\ufeff"
    )


def test_a_dotted_capital_i_is_lowered_to_i(tmp_path):
    text = "İstanbul I\u0307STANBUL i\u0307stanbul Istanbul istanbul ılık"
    assert split(text, tmp_path, lowercase=True) == ["istanbul"] * 5 + ["ılık"]
    for tokenizer in "whitespace", "icu", str.split:
        corpus = fv.Corpus([text], tokenizer=tokenizer, lowercase=True, stop_words=["İSTANBUL"])
        assert corpus[0] == ["ılık"]


def test_the_latest_rules_change_each_character_that_the_first_did():
    first = Tokenizer(WordSplitter(), True, rules_version=FIRST_RULES).normalize
    latest = Tokenizer(WordSplitter(), True).normalize
    characters = map(chr, range(min(sys.maxunicode, 0x10000)))
    assert not [c for c in characters if first(c) != c and latest(c) == c]


@pytest.mark.parametrize("is_stored", [False, True])
def test_an_exported_tokenizer_follows_the_models_rules(is_stored, tmp_path):
    import tokenizers

    text = " ".join([*WHOLE_WORDS, 'İstanbul o‘zbek 3·4 a"b 한·미 ab\u2060c کتاب\u200c c\u200bd'])
    corpus = fv.Corpus([text], tokenizer="words", lowercase=True)
    model = fv.Word2Vec(2, min_count=1, subsample=0).fit(corpus)
    if is_stored:
        model = fv.load(Path(__file__).parents[1] / "stored/first-rules/word2vec.fv")
    vectors = model.vectors_
    vectors.save(tmp_path / "out", "model2vec")
    tokens = (
        tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).encode(text).tokens
    )
    ours = tokenizer_of(vectors).tokenize(text)
    assert tokens == [token if token in vectors else "[UNK]" for token in ours]
