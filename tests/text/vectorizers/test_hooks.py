"""A subclass that overrides a hook gives what the same subclass of scikit-learn's class gives."""

from itertools import combinations

import pytest
from sklearn.feature_extraction import text as peer

import fastvec as fv
from tests.text.vectorizers.test_vectorizers import DOCUMENTS, KINDS, assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Your stop_words may be inconsistent")


def overrides(base):
    """Return a version of each hook that builds on that of `base`, and changes the terms."""

    def shortened(name, length):
        def build(self):
            inner = getattr(base, name)(self)
            return lambda text: inner(text)[:length]

        return build

    return {
        "decode": lambda self, doc: base.decode(self, doc).replace("cat", "lion"),
        "build_preprocessor": shortened("build_preprocessor", 28),
        "build_tokenizer": shortened("build_tokenizer", 4),
        "get_stop_words": lambda self: ["the", "on"],
        "build_analyzer": shortened("build_analyzer", 6),
        "_word_ngrams": lambda self, tokens, *stop: base._word_ngrams(self, tokens[::-1], *stop),
        "_char_ngrams": lambda self, text: base._char_ngrams(self, text[::-1]),
        "_char_wb_ngrams": lambda self, text: base._char_wb_ngrams(self, text[::-1]),
    }


def subclass(base, *names):
    return type("Custom", (base,), {name: overrides(base)[name] for name in names})


def assert_alike(ours, theirs, documents=DOCUMENTS):
    assert_close(ours.fit_transform(documents), theirs.fit_transform(documents))
    assert ours.vocabulary_ == theirs.vocabulary_
    assert_close(ours.transform(documents[:1]), theirs.transform(documents[:1]))
    assert ours.build_analyzer()(documents[0]) == theirs.build_analyzer()(documents[0])


HOOKS = list(overrides(None))
OPTIONS = [{"analyzer": unit, "ngram_range": (1, 2)} for unit in ("word", "char", "char_wb")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [*OPTIONS, {"analyzer": str.split}], ids=str)
def test_any_one_or_two_hooks_may_be_overridden(kind, options):
    for names in [*combinations(HOOKS, 1), *combinations(HOOKS, 2), HOOKS]:
        assert_alike(*(subclass(getattr(module, kind), *names)(**options) for module in (fv, peer)))


def test_a_hook_may_be_set_on_an_instance():
    models = fv.CountVectorizer(), peer.CountVectorizer()
    for model in models:
        model.get_stop_words = lambda: {"the"}
    assert_alike(*models)
    assert "the" not in models[0].vocabulary_


@pytest.mark.parametrize(
    "methods",
    [
        {"decode": lambda self, doc: str(doc), "build_tokenizer": lambda self: str.split},
        {"build_analyzer": lambda self: lambda doc: str(doc).split()},
    ],
)
def test_a_hook_gets_documents_as_they_are_and_needs_no_pattern(methods):
    bases = fv.CountVectorizer, peer.CountVectorizer
    models = [type("Custom", (base,), methods)(token_pattern=None) for base in bases]
    assert_alike(*models, [{"text": "ab cd"}, b"\xff ef", None])


def test_files_are_read_once_under_any_hook(tmp_path):
    (path := tmp_path / "text").write_text(DOCUMENTS[0])
    for name in HOOKS:
        classes = [subclass(module.CountVectorizer, name) for module in (fv, peer)]
        assert_alike(*(cls(input="filename", stop_words=["sat"]) for cls in classes), [path])


@pytest.mark.parametrize("kind", KINDS)
def test_fit_calls_an_overridden_fit_transform_where_scikit_learn_does(kind):
    def fit(base):
        def fit_transform(self, raw_documents, y=None):
            return base.fit_transform(self, raw_documents[:1])

        return type("Custom", (base,), {"fit_transform": fit_transform})().fit(DOCUMENTS)

    assert fit(getattr(fv, kind)).vocabulary_ == fit(getattr(peer, kind)).vocabulary_


def test_a_subclass_loads_with_its_hooks(tmp_path):
    cls = subclass(fv.TfidfVectorizer, "decode")
    model = cls().fit(DOCUMENTS)
    model.save(tmp_path / "model.fv")
    assert_close(cls.load(tmp_path / "model.fv").transform(DOCUMENTS), model.transform(DOCUMENTS))


def test_an_override_that_would_never_be_called_is_refused():
    cls = type("Custom", (fv.CountVectorizer,), {"_limit_features": lambda self, X, *limits: X})
    with pytest.raises(TypeError, match="Custom overrides _limit_features"):
        cls().fit(DOCUMENTS)
