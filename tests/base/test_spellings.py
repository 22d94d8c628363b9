import copy
import inspect
import pickle
import pydoc
import re
from pathlib import Path

import gensim.models
import numpy as np
import pytest

import fastvec as fv
from fastvec.base.spelling_table import SPELLINGS

TRAINERS = [fv.Word2Vec, fv.Doc2Vec, fv.GloVe, fv.Eigenwords, fv.WindowLM]


def names_of(scope, keywords):
    names = " ".join(SPELLINGS[scope]).split()
    return [name.rstrip("=") for name in names if name.endswith("=") == keywords]


@pytest.fixture
def owners(vectors):
    """The objects that each scope's attributes are asked of."""
    return {
        "fastvec": [fv],
        "Vectors": [vectors, fv.Vectors],
        "Index": [fv.Index(2), fv.Index],
        "Trainer": [trainer() for trainer in TRAINERS],
        "Word2Vec": [fv.Word2Vec(), fv.Word2Vec],
        "Doc2Vec": [fv.Doc2Vec(), fv.Doc2Vec],
        "Phrases": [fv.Phrases()],
        "TSNE": [fv.TSNE()],
        "UMAP": [fv.UMAP()],
    }


def test_every_attribute_in_the_table_is_missing_and_explained(owners):
    for scope, objects in owners.items():
        for owner in objects:
            for name in names_of(scope, keywords=False):
                assert name not in dir(owner)
                with pytest.raises(AttributeError, match=f"no attribute '{name}'; in fastvec, "):
                    getattr(owner, name)


def test_every_keyword_in_the_table_is_explained(vectors):
    queries = "most_similar", "analogy", "search", "distances", "rank", "mean_vector", "wmd"
    calls = {
        "queries": [getattr(vectors, name) for name in queries],
        "files": [fv.load, fv.Vectors.load, vectors.save],
        "Trainer": TRAINERS,
        "Word2Vec": [fv.Word2Vec],
        "Doc2Vec": [fv.Doc2Vec],
        "Phrases": [fv.Phrases],
        "TSNE": [fv.TSNE, fv.SNE],
        "UMAP": [fv.UMAP],
    }
    for scope, functions in calls.items():
        for function in functions:
            for name in names_of(scope, keywords=True):
                assert name not in inspect.signature(function).parameters
                with pytest.raises(TypeError, match=f"argument '{name}'; in fastvec, "):
                    function(**{name: 1})


def test_the_advice_names_only_what_exists(vectors):
    model = fv.Word2Vec(4, subsample=0).fit(["a b"] * 9)
    phrases = fv.Phrases().fit(["a b"])
    known = {*dir(fv), *dir(vectors), *dir(model), *dir(phrases), *dir(vectors.keys())}
    known |= set(dir(fv.TextClassifier(epochs=1).fit(["a", "b"], [0, 1])))
    known |= {*dir(fv.Doc2Vec(2, epochs=1).fit(["a b"] * 9))}
    known |= {*dir(fv.Index(2)), *dir(fv.evaluate), "linalg", "norm", "split", "fv", "wv"}
    advice = " ".join(text for scope in SPELLINGS.values() for text in scope.values())
    assert set(re.findall(r"\.([^\W\d]\w*)", advice)) <= known


def test_all_of_gensims_options_and_queries_are_ours_or_explained(vectors):
    for kind in "Word2Vec", "FastText", "Doc2Vec", "Phrases":
        peer, ours = getattr(gensim.models, kind), getattr(fv, kind, fv.Word2Vec)
        for name in inspect.signature(peer).parameters.keys() - {*ours().get_params(), "kwargs"}:
            with pytest.raises(TypeError, match="in fastvec"):
                ours(**{name: 1})
    theirs = {name for name in dir(vectors.to_gensim()) if name[0] != "_"}
    assert theirs - {*dir(vectors), *names_of("Vectors", keywords=False)} == {
        *["add_lifecycle_event", "log_accuracy", "log_evaluate_word_pairs", "mapfile_path"],
        *["next_index", "similarity_unseen_docs"],
    }


def test_each_foreign_keyword_of_a_call_is_explained_at_once(vectors):
    with pytest.raises(TypeError, match=r"(?s)'positive'.*pass it first.*'topn'.*use k="):
        vectors.most_similar(positive=["w1"], negative=["w2"], topn=3)
    with pytest.raises(ValueError, match="no option 'vector_size'; in fastvec, use dim="):
        fv.Word2Vec().set_params(vector_size=3)


@pytest.mark.parametrize("model", [*TRAINERS, fv.Phrases])
@pytest.mark.parametrize(
    "text", [[["a", "b"]], [], "a.txt", Path("a.txt"), iter(["a b"]), np.array([[1, 2]])]
)
def test_a_text_is_never_taken_for_an_option(model, text):
    with pytest.raises(TypeError, match=rf"write fv\.{model.__name__}\(\)\.fit\(text\)"):
        model(text, min_count=1)


def test_from_import_gives_the_advice():
    with pytest.raises(ImportError, match=r"'KeyedVectors'.*use fv\.Vectors"):
        from fastvec import KeyedVectors  # noqa: F401
    assert not hasattr(fv, "KeyedVectors")


def test_other_mistakes_get_the_usual_errors(vectors):
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'colour'$"):
        vectors.most_similar("w1", colour=1)
    with pytest.raises(TypeError, match="k must be an integer"):
        vectors.most_similar("w1", k="3")
    with pytest.raises(AttributeError, match=r"'colour'$"):
        _ = vectors.colour


def test_help_shows_the_real_signatures_and_no_foreign_name():
    page = pydoc.plaintext.document(fv.Vectors) + pydoc.plaintext.document(fv.Word2Vec)
    assert "most_similar(self, query" in re.sub(r"\(\s*\|?\s*self,\s*\|?\s*", "(self, ", page)
    assert not re.search("doesnt_match|build_vocab|index_to_key", page)
    assert next(iter(inspect.signature(fv.Word2Vec).parameters)) == "dim"
    assert next(iter(inspect.signature(fv.Phrases).parameters)) == "min_count"


def test_a_subclass_may_use_the_names_itself():
    class Ported(fv.Word2Vec):
        def __init__(self, sentences, vector_size):
            super().__init__(vector_size, subsample=0)
            self.wv = fv.Word2Vec(vector_size, subsample=0).fit(sentences).vectors_

        def train(self):
            return self.wv.dim

    model = Ported(["a b"] * 9, vector_size=3)
    assert (model.train(), copy.copy(model).wv.dim) == (3, 3)
    assert {"train", "wv"} <= set(dir(model))
    assert pickle.loads(pickle.dumps(fv.Word2Vec(np.int64(3)))).dim == 3
