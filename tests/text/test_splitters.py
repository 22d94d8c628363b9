"""Every way of splitting text has one interface, and a new one needs only a class."""

import copy
import pickle
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import fastvec as fv
from fastvec.text.corpus.corpus import as_corpus
from fastvec.text.splitters import (
    SPLITTERS,
    ChineseSplitter,
    FunctionSplitter,
    Splitter,
    UnknownSplitter,
    WhitespaceSplitter,
    WordSplitter,
    splitter_from_state,
)
from fastvec.text.tokenizer import Tokenizer


@pytest.mark.parametrize(
    ("splitter", "tokens"),
    [
        (WhitespaceSplitter(), ["北京天安门,", "ab"]),
        (WordSplitter(), ["北京天安门", "ab"]),
        (ChineseSplitter(), ["北京", "天安门", "ab"]),
        (ChineseSplitter(("北京天安门 100000",)), ["北京天安门", "ab"]),
    ],
)
def test_a_splitter_survives_its_state_a_pickle_and_a_copy(splitter, tokens):
    restored = splitter_from_state(splitter.state())
    for kept in splitter, restored, pickle.loads(pickle.dumps(splitter)), copy.deepcopy(splitter):
        assert Tokenizer(kept).tokenize("北京天安门, ab") == tokens


def test_a_function_is_kept_by_a_pickle_if_it_can_be_and_never_by_a_file():
    by_commas = FunctionSplitter(lambda line: line.split(","))
    assert pickle.loads(pickle.dumps(by_commas)).split("a,b") == ["a", "b"]
    assert splitter_from_state(by_commas.state()) == UnknownSplitter()
    lock = threading.Lock()
    locked = FunctionSplitter(lambda line: [line, str(lock.locked())])
    assert pickle.loads(pickle.dumps(locked)) == UnknownSplitter()
    assert copy.deepcopy(locked).split("a") == ["a", "False"]


def test_naming_the_splitter_in_use_keeps_its_dictionary():
    tokenizer = Tokenizer.from_options("chinese", user_dictionary=["北京天安门 100000"])
    assert tokenizer.with_overrides("chinese", True).tokenize("北京天安门A") == ["北京天安门", "a"]


@dataclass(frozen=True)
class SeparatorSplitter(Splitter):
    name = "separator"
    separator: str

    def split(self, line):
        return line.split(self.separator)

    def state(self):
        return super().state() | {"separator": self.separator}

    @classmethod
    def from_state(cls, state):
        return cls(state["separator"])


def test_a_new_splitter_is_used_and_saved_with_its_state(tmp_path, monkeypatch):
    monkeypatch.setitem(SPLITTERS, SeparatorSplitter.name, SeparatorSplitter)
    tokenizer = Tokenizer(SeparatorSplitter("|"), lowercase=True)
    corpus = as_corpus(["New York|Rome"], n_jobs=1, progress=False, rules=tokenizer)
    fv.Word2Vec(4, min_count=1, subsample=0).fit(corpus).vectors_.save(tmp_path / "vectors.fv")
    vectors = fv.load(tmp_path / "vectors.fv")
    np.testing.assert_array_equal(vectors.embed("Oslo|NEW YORK"), vectors["new york"])
