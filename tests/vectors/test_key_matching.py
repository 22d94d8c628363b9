"""One rule matches keys in every call, and sets give the same results in every process."""

import json
import pickle
import unicodedata

import numpy as np
import pytest

import fastvec as fv
from tests.helpers import run_python

COMPOSED = ["caf\u00e9", "\u0921\u093c\u0930", "\ud55c", "K2", "\u0439od"]
OTHER = ["cafe\u0301", "\u095c\u0930", "\u1112\u1161\u11ab", "\u212a2", "\u0438\u0306od"]
FORMS = [(OTHER, OTHER), (OTHER, COMPOSED), (COMPOSED, OTHER)]
MATRIX = np.random.default_rng(0).standard_normal((5, 3))


def answers(stored, asked):
    """Return what each call gives, with rows in place of keys."""
    v = fv.Vectors(stored, MATRIX)
    a, b, c, d, e = asked
    axis = fv.bias.axis(v, [a, b], [c])
    start = fv.Word2Vec(3, init=v, freeze=asked, min_count=1, subsample=0).fit([asked] * 9).vectors_
    return [
        [key in v for key in asked],
        v[asked],
        v.subset(asked).matrix,
        v.subset(v.keys() - {a}).matrix,
        v.embed([" ".join(asked)], "whitespace"),
        [score for _, score in v.most_similar(a, among=asked)],
        v.search([a], exclude=[[b]]).rows,
        fv.align(v, fv.Vectors(asked, -MATRIX)).vectors.matrix,
        fv.bias.debias(v, [(a, b)], keep=[d]).matrix,
        fv.bias.scores(v, [e], axis),
        fv.plot.words(v, keys=asked).points,
        start[asked],
    ]


@pytest.mark.parametrize(("stored", "asked"), FORMS)
def test_equivalent_spellings_find_the_same_key(stored, asked):
    assert [unicodedata.normalize("NFC", key) for key in OTHER] == COMPOSED
    for found, wanted in zip(answers(stored, asked), answers([*"abcde"], [*"abcde"]), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("fold_case", [True, False])
@pytest.mark.parametrize(("stored", "asked"), FORMS)
def test_test_sets_match_in_any_form(stored, asked, fold_case, tmp_path):
    vectors, path = fv.Vectors(stored, MATRIX), tmp_path / "set.txt"
    path.write_text("".join(f"{asked[0]} {word} {i}\n" for i, word in enumerate(asked)), "utf-8")
    assert fv.evaluate.similarity(vectors, path, fold_case=fold_case).coverage == 1
    answer = stored.index(vectors.analogy(*asked[:3])[0][0])
    path.write_text(" ".join([*asked[:3], asked[answer]]), "utf-8")
    assert fv.evaluate.analogies(vectors, path, fold_case=fold_case).accuracy == 1


def test_the_same_bytes_win_over_an_equivalent_key():
    keys = fv.Vectors([*OTHER, *COMPOSED], np.ones((10, 1))).keys()
    assert keys.find([*OTHER, *COMPOSED]).tolist() == list(range(10))


def test_an_unseen_word_has_one_vector_in_any_form():
    vectors = fv.Word2Vec(3, subwords=(2, 3)).fit([COMPOSED] * 50).vectors_
    np.testing.assert_array_equal(vectors["cafe\u0301s"], vectors["caf\u00e9s"])
    np.testing.assert_array_equal(vectors[["cafe\u0301s"]][0], vectors["caf\u00e9s"])


def test_exported_keys_are_in_the_form_that_model2vec_asks_for(tmp_path):
    fv.Vectors(OTHER, MATRIX).save(tmp_path / "model", "model2vec")
    tokenizer = json.loads((tmp_path / "model/tokenizer.json").read_bytes())
    assert list(tokenizer["model"]["vocab"])[:5] == COMPOSED


def test_a_set_keeps_the_stored_order(vectors):
    kept = [key for key in vectors if key != "w7"]
    assert vectors.subset(vectors.keys() - {"w7"}).keys() == kept
    assert vectors.subset(frozenset(kept)).keys() == kept
    for result in vectors.keys() - {"w7"}, vectors.keys() & set(kept):
        assert (result, list(result)) == (set(kept), kept)
        np.testing.assert_array_equal(vectors[result], vectors[kept])
        assert b"w7\x94" not in pickle.dumps(result)


def test_rows_pair_with_a_loop_over_their_set(vectors):
    keys = set(vectors.keys()[:30])
    rows = np.array([vectors[key] for key in keys])
    for call in [
        vectors.__getitem__,
        lambda keys: fv.Vectors(keys, rows)["w3"],
        lambda keys: vectors.search(keys).rows,
        lambda keys: vectors.one_hot(keys).indices,
        lambda keys: vectors.embed(keys, "whitespace"),
        lambda keys: fv.bias.scores(vectors, keys, rows[0]),
        lambda keys: fv.CountVectorizer().fit_transform(keys).indices,
        lambda keys: fv.plot.points(rows[:, :2], names=keys).names,
        lambda keys: fv.plot.words(vectors, keys=keys, points=rows[:, :2]).names,
    ]:
        np.testing.assert_array_equal(call(keys), call(list(keys)))


def test_no_result_depends_on_the_hash_seed():
    code = """
        import hashlib, pickle
        import numpy as np
        import fastvec as fv

        keys = [f"w{i}" for i in range(40)]
        v = fv.Vectors(keys, np.random.default_rng(0).standard_normal((40, 5)))
        some, others = set(keys[:12]), set(keys[12:24])
        pairs = {frozenset(keys[i : i + 2]) for i in range(0, 12, 2)}
        lines = {" ".join(keys[i : i + 9]) for i in range(30)}
        axis = fv.bias.direction(v, pairs)
        model = fv.Word2Vec(5, init=v, freeze=some, min_count=1, random_state=0, n_jobs=1)
        for result in [
            v.subset(some).matrix, v[v.keys() - some], v.most_similar(some, negative=others),
            v.similarity(some, others), v.odd_one_out(some),
            v.embed([some]), fv.align(v, v.center(), some).rotation, axis,
            fv.bias.axis(v, some, others),
            fv.bias.debias(v, pairs).matrix, fv.bias.report(v, v, some, axis).keys,
            fv.bias.weat(v, some, others, some, others, n_permutations=99),
            fv.plot.words(v, keys=some).points, fv.plot.analogies(v, pairs).points,
            fv.Corpus(lines).ids, fv.Corpus(sorted(lines), tokenizer=lambda s: set(s.split())).ids,
            model.fit(lines).vectors_.matrix, model._fitted_options["freeze"],
            fv.TfidfVectorizer().fit(lines).idf_,
        ]:
            print(hashlib.sha256(pickle.dumps(result)).hexdigest())
    """
    first, second = (run_python(code, PYTHONHASHSEED=seed).split() for seed in "12")
    assert len(first) == 19
    assert first == second
