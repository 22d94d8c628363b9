import inspect
import itertools
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.plot import fonts
from fastvec.plot.colors import choose_coloring
from fastvec.plot.scene import display_names
from tests.plot.odd_text import KINDS, ODD, odd_pictures


@pytest.mark.parametrize("kind", KINDS)
def test_odd_keys_stay_text_in_svg(tmp_path, kind):
    picture = odd_pictures()[kind]
    picture.save(tmp_path / "p.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "p.svg").findall(".//{*}text")}
    assert {*ODD, picture.title} - {""} <= texts
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_names_do_not_collide_and_the_first_have_priority(rng):
    figure = fv.plot.points(
        rng.standard_normal((800, 2)), names=[f"word{i}" for i in range(800)]
    ).figure()
    texts = figure.axes[0].texts
    assert texts[0].get_text() == "word0"
    assert 100 < len(texts) < 800
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_late_name_and_missing_labels(rng):
    labels = np.repeat([0, 1, np.nan], 1500)
    figure = fv.plot.points(rng.random((4500, 2)), labels, names=[None] * 4499 + ["x"]).figure()
    assert [text.get_text() for text in figure.axes[0].texts] == ["x"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["0.0", "1.0", "missing"]


@pytest.mark.parametrize("gap", [None, np.nan, np.inf, pandas.NA])
def test_measurements_with_a_gap_keep_their_scale_and_every_point(rng, gap):
    picture = fv.plot.points(rng.random((50, 2)), [*rng.random(49), gap])
    assert np.isnan(choose_coloring(picture).scale_values).tolist() == [False] * 49 + [True]
    assert len(picture.figure().axes[0].collections[0].get_offsets()) == 1


def test_dates_missing_names_and_a_lone_key():
    dates, names = np.array(["2020-01-01", "NaT"], "M8[ns]"), pandas.Series(["a", None])
    picture = fv.plot.points(np.eye(2), dates, names=names)
    assert [name[:10] for name in choose_coloring(picture).class_names] == ["2020-01-01", "missing"]
    assert display_names(picture) == ["a", ""]
    vectors = fv.Vectors(["h", "e", "he"], np.eye(3))
    assert fv.plot.words(vectors, keys="he", points=[[0, 0]]).names == ["he"]


def test_chinese_uses_an_installed_font(recwarn):
    if not fonts._chinese_fonts():
        pytest.skip("no font for Chinese is installed")
    fv.plot.points([[0, 0], [1, 1]], ["城市", "国家"], names=["北京", "汉语"])._repr_png_()
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_missing_chinese_font_is_named(monkeypatch):
    monkeypatch.setattr(fonts, "_chinese_fonts", list)
    with pytest.warns(UserWarning, match="fonts-noto-cjk"):
        fv.plot.points([[0, 0]], names=["北京"]).figure()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[[0, np.nan]]], "NaN"),
        ([np.ones((3, 3))], "x and y"),
        ([np.ones((0, 2))], "one or more"),
        ([np.ones((3, 2)), [1]], "1 labels for 3"),
        ([np.ones((2, 2)), pandas.DataFrame({"a": [1, 2], "b": [3, 4]})], "one axis"),
    ],
)
def test_bad_points(arguments, message):
    with pytest.raises(ValueError, match=message):
        fv.plot.points(*arguments)


def test_a_picture_shows_only_its_public_methods():
    members = inspect.getmembers(fv.plot.Picture, inspect.isfunction)
    assert [name for name, _ in members if not name.startswith("_")] == [
        "figure",
        "save",
        "to_pandas",
    ]


def test_names_may_be_a_table_of_one_column():
    names = pandas.DataFrame({"name": ["a", "b"]})
    assert fv.plot.points(np.eye(2), names=names).names == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "n"),
    [
        ("--top 50", 50),
        ("--top 50 --method umap --n-regions 2 --palette r,b --size 9 9", 50),
        ("--near w1 w2 -k 1", 4),
        ("--pair w1 w2", 2),
        ("--words w1 w2 w3", 3),
    ],
)
def test_the_command(tmp_path, vectors, capsys, options, n):
    vectors.save(tmp_path / "v.fv")
    assert (
        main(["plot", str(tmp_path / "v.fv"), "-o", str(tmp_path / "map.svg"), *options.split()])
        == 0
    )
    assert f"drew {n} words" in capsys.readouterr().out
    assert ">w1<" in (tmp_path / "map.svg").read_text()
    assert main(["plot", str(tmp_path / "v.fv"), "-o", str(tmp_path / "map.gif")]) == 1


def test_few_words_keep_a_small_axis_beside_a_large_one():
    matrix = np.array([[1, 0, 1e-4], [1, 0, -1e-4], [0, 1, 1e-4], [0, 1, -1e-4]])
    picture = fv.plot.words(fv.Vectors(list("abcd"), matrix))
    np.testing.assert_allclose(abs(picture.points[:, 1]), 1e-4, rtol=1e-3)
