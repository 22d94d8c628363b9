"""Maps of documents and of words, whose regions name themselves."""

import csv
import json

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec.cli import main

TOPICS = {
    "NASA": ["orbit launch moon rocket", "mars rover crater dust"],
    "ice-hockey": ["goalie puck save net", "playoff final cup series"],
    "Lord of the Rings": ["hobbit shire frodo ale", "wizard gandalf staff spell"],
}
FILLER = [
    "thing",
    "people",
    "year",
    "good",
    "time",
    "new",
    "way",
    "day",
    "world",
    "great",
    "long",
    "little",
]


def planted(n=600):
    """Return texts of three topics with two subtopics each, their topics, and a map of them."""
    rng = np.random.default_rng(0)
    topics, subtopics = rng.integers(3, size=n), rng.integers(2, size=n)
    texts = []
    for topic, subtopic in zip(topics, subtopics, strict=True):
        name, groups = list(TOPICS.items())[topic]
        words = [name, *rng.choice(groups[subtopic].split(), 3), *rng.choice(FILLER, 5)]
        texts.append(" ".join(rng.permutation(words)))
    centers = np.array([[0, 0], [30, 0], [0, 30]])[topics] + 6 * subtopics[:, None]
    return texts, topics, centers + rng.standard_normal((n, 2))


def first_terms(picture):
    return [name and name.split(", ")[0] for name in picture.to_pandas()["region"]]


def test_regions_are_named_by_phrases_as_the_texts_spell_them():
    texts, topics, points = planted()
    picture = fv.plot.documents(texts, points=points, n_regions=3)
    assert first_terms(picture) == [list(TOPICS)[topic] for topic in topics]
    np.testing.assert_array_equal(picture.points, points)
    words = {word for region in picture.regions for word in region.name.split(", ")}
    assert not words & {*FILLER}


def test_finer_regions_nest_and_have_other_names():
    texts, _, points = planted()
    picture = fv.plot.documents(texts, points=points, n_regions=3)
    table = picture.to_pandas().dropna(subset="subregion")
    assert len(table) > 400
    assert table.groupby("subregion")["region"].nunique().max() == 1
    for region, subregion in zip(table["region"], table["subregion"], strict=True):
        assert not {*region.split(", ")} & {*subregion.split(", ")}
    for region in picture.regions:
        assert list(region.center) in points[region.rows].tolist()


@pytest.mark.parametrize(("n", "method"), [(600, "umap"), (600, "tsne"), (90, "umap"), (90, "pca")])
def test_texts_alone_give_their_topics(n, method):
    texts, topics, _ = planted(n)
    picture = fv.plot.documents(texts, n_regions=6, method=method)
    table = pandas.crosstab(picture.to_pandas()["region"], topics)
    assert table.max(axis=1).sum() > 0.9 * n


def test_a_seed_gives_the_same_map_on_any_threads():
    first, second = (fv.plot.documents(planted()[0], n_jobs=n).to_pandas() for n in (1, 2))
    pandas.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("kind", ["matrix", "sparse", "vectors", "embedder", "foreign"])
def test_given_vectors_make_the_map(kind):
    texts, topics, _ = planted(150)
    vectors = fv.Vectors(["nasa", "hockey", "rings"], np.eye(3) + 0.1)
    corpus = fv.Corpus(texts, tokenizer="words", lowercase=True)
    trained = fv.PPMI(6, min_count=1).fit(corpus).vectors_
    given = {
        "matrix": np.eye(3)[topics],
        "sparse": fv.TfidfVectorizer().fit_transform(texts),
        "vectors": trained,
        "embedder": fv.TextEmbedder(trained).fit(texts),
        "foreign": vectors,
    }
    picture = fv.plot.documents(texts, vectors=given[kind], n_regions=6, method="pca")
    assert pandas.crosstab(picture.to_pandas()["region"], topics).max(axis=1).sum() > 135


def test_two_parts_of_one_topic_get_different_names():
    texts, topics, points = planted()
    points[np.flatnonzero(topics == 0)[::2]] += 30
    picture = fv.plot.documents(texts, points=points, n_regions=4)
    names = [frozenset(x.name.split(", ")) for x in picture.regions if x.level == 0]
    assert len(set(names)) == 4
    assert sum("NASA" in name for name in names) == 2


def test_stop_words_and_markup_name_nothing():
    texts, topics, points = planted()
    markup = ['<br /> <a href="page">', "https://example.org/page", "&quot; &quot;"]
    marked = [f"{text} {markup[topic]}" for text, topic in zip(texts, topics, strict=True)]
    picture = fv.plot.documents(marked, points=points, n_regions=3, stop_words=["NASA"])
    names = " ".join(region.name for region in picture.regions).lower().replace(",", "").split()
    assert "ice-hockey" in names
    assert not {*names} & {"nasa", "br", "href", "page", "example", "https", "quot"}
    assert picture.texts == marked


def test_texts_that_are_alike_everywhere_get_no_names(rng):
    texts = [" ".join(rng.choice(FILLER, 5)) for _ in range(300)]
    assert fv.plot.documents(texts, points=rng.random((300, 2)), n_regions=4).regions == []


def test_empty_and_repeated_texts_keep_their_rows():
    texts = [*planted(300)[0], "", None, np.nan, "?!"]
    picture = fv.plot.documents(pandas.Series(texts + texts[:5]))
    assert len(picture.points) == 309
    np.testing.assert_array_equal(picture.points[:5], picture.points[-5:])
    (no_words,) = (region for region in picture.regions if region.name == "(no known words)")
    assert no_words.rows.tolist() == [300, 301, 302, 303]
    assert (picture.points[300] < picture.points[:300].min(axis=0)).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("ab ,<\ud800", max_size=8) | st.none(), min_size=1, max_size=30))
def test_any_few_texts_give_a_map(texts):
    picture = fv.plot.documents(texts)
    assert picture.points.shape == (len(texts), 2)
    rows = [row for region in picture.regions if region.level == 0 for row in region.rows]
    assert len(rows) == len(set(rows))
    assert "<iframe" in picture._repr_html_()


@pytest.mark.parametrize("texts", [["same text"] * 300, [f"id{i}" for i in range(300)]])
def test_many_texts_without_topics_give_a_map(texts):
    picture = fv.plot.documents(texts)
    assert (len(picture.points), picture.regions) == (300, [])


def test_chinese_names():
    pytest.importorskip("rjieba")
    texts = ["我们喜欢看电影和演员的表演"] * 5 + ["今天的股票市场价格上涨了"] * 5
    picture = fv.plot.documents(texts, tokenizer="chinese")
    for region in picture.regions:
        assert all(term in texts[region.rows[0]] for term in region.name.split(", "))
    assert len(picture.regions) == 2


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "at least one text"),
        ("reviews.jsonl", {}, "fastvec map"),
        ([{"text": "a"}], {}, "a string or a list of tokens"),
        (["a", "b"], {"points": [[0, 0], [np.nan, 1]]}, "NaN or infinity, first row 1"),
        (["a", "b"], {"points": [[0, 0]]}, "2 texts for 1 points"),
        (["a", "b"], {"points": np.eye(2), "vectors": np.eye(2)}, "not both"),
        (["a", "b"], {"vectors": np.eye(3)}, "3 vectors for 2"),
        (["a", "b"], {"vectors": [[1], [np.inf]]}, "first in row 1"),
        (["a", "b"], {"vectors": "model.fv"}, "fv.load"),
        (["a", "b"], {"labels": [1]}, "1 labels for 2"),
        (["a", "b"], {"n_regions": -1}, "n_regions"),
        (["a", "b"], {"method": "mds"}, "'umap', 'tsne', 'pca'"),
    ],
)
def test_bad_documents(texts, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fv.plot.documents(texts, **options)


def test_regions_of_words_are_named_by_their_central_words(rng):
    groups = np.arange(600) % 3
    noise = rng.standard_normal((600, 20)) * np.where(np.arange(600) // 3 == 2, 0, 0.4)[:, None]
    keys = [f"{'abc'[group]}{i // 3}" for i, group in enumerate(groups)]
    vectors = fv.Vectors(keys, np.eye(20)[groups] * 2 + noise)
    found = first_terms(fv.plot.words(vectors, n_regions=3))
    assert np.mean([term == f"{key[0]}2" for term, key in zip(found, keys, strict=True)]) > 0.98
    points = rng.random((600, 2))
    assert fv.plot.words(vectors, points=points).regions
    assert not fv.plot.words(vectors, points=points, labels=groups).regions
    assert not fv.plot.words(vectors, points=points, keys=map(str, range(600))).regions


def test_a_table_of_points_keeps_the_names_of_given_columns():
    columns = pandas.DataFrame({"label": [7, 8], "x": [5, 6]})
    table = fv.plot.points(np.eye(2), ["a", "b"], columns=columns).to_pandas()
    expected = {"x": [1, 0], "y": [0, 1], "label_": ["a", "b"], "label": [7, 8], "x_": [5, 6]}
    assert table.to_dict("list") == expected


def page_content(path):
    return json.loads(path.read_text().split('type="application/json">')[1].split("</script>")[0])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_the_command_maps_a_table(tmp_path, capsys, suffix):
    texts, topics, _ = planted(120)
    table = pandas.DataFrame({"body": texts, "topic": topics, "year": range(1900, 2020)})
    table["secret"] = "hidden"
    source, page = tmp_path / f"in.{suffix}", tmp_path / "map.html"
    if suffix == "jsonl":
        table.to_json(source, orient="records", lines=True)
    else:
        getattr(table, f"to_{suffix}")(source, index=False)
    command = f"map {source} --field body -o {page} --color year --columns topic --json"
    assert main(command.split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["points"] == 120
    topic_terms = {*TOPICS, *" ".join(map(" ".join, TOPICS.values())).split()}
    first_level = [region["name"] for region in report["regions"] if region["level"] == 0]
    assert len(first_level) >= 3
    assert {name.split(", ")[0] for name in first_level} <= topic_terms
    content = page_content(page)
    assert [column["name"] for column in content["columns"]] == ["text", "region", "year", "topic"]
    assert content["scaleValues"]
    assert "hidden" not in json.dumps(content)


def test_the_command_maps_lines_with_a_model(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.txt").write_text("\n".join(planted(60)[0]))
    fv.Vectors(["nasa", "hockey", "rings"], np.eye(3)).save("v.fv")
    assert (
        main(
            [
                "map",
                "in.txt",
                "--model",
                "v.fv",
                "-o",
                "map.pdf",
                "--method",
                "pca",
                "--n-regions",
                "3",
            ]
        )
        == 0
    )
    _, *rows, last = capsys.readouterr().out.splitlines()
    assert {row[0].split(", ")[0] for row in csv.reader(rows, delimiter="\t")} == {*TOPICS}
    assert last == "drew 60 texts in map.pdf"
    assert (tmp_path / "map.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.jsonl --color nope", "no column 'nope'"),
        ("in.jsonl --field nope", "nope"),
        ("in.jsonl --palette nope", "colormaps"),
        ("empty.txt", "holds no texts"),
        ("map.html", "would be overwritten"),
    ],
)
def test_the_command_names_a_mistake(tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    for name, text in {"in.jsonl": '{"text": "a b"}', "empty.txt": "", "map.html": "kept"}.items():
        (tmp_path / name).write_text(text)
    assert main(["map", *arguments.split(), "-o", "map.html"]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "map.html").read_text() == "kept"
