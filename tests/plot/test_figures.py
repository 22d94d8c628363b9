"""Figures for papers: panels, sizes, formats, colours, and names that nothing crosses."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.path import Path
from PIL import Image

import fastvec as fv
from fastvec.plot import colors
from fastvec.plot.colors import GREY, choose_coloring


def picture_of(labels, **options):
    return fv.plot.points(np.random.default_rng(0).random((len(labels), 2)), labels, **options)


def legend_colors(axes):
    legend = axes.get_legend()
    entries = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(dot.get_color()) for text, dot in entries}


def visible_boxes(axes):
    texts = [text for text in axes.texts if text.get_visible() and text.get_text()]
    return [text.get_window_extent() for text in texts if not text.get_path_effects()]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.integers(-3, 40) | st.text(max_size=2), min_size=1, max_size=25))
def test_colours_are_distinct_and_ignore_the_order_of_the_rows(labels):
    chosen = picture_of(labels).colors
    assert chosen == picture_of(labels[::-1]).colors
    not_grey = [color for color in chosen.values() if color != GREY]
    assert len(set(not_grey)) == len(not_grey) >= len(chosen) - 2


def test_a_cluster_keeps_its_colour_without_the_others_and_noise_is_grey():
    whole = picture_of([-1, 0, 1, 2, 3, None]).colors
    assert whole[-1] == whole["missing"] == GREY
    assert picture_of([3, 1]).colors == {1: whole[1], 3: whole[3]}
    assert GREY not in picture_of([-1, 1]).colors.values()
    assert GREY not in picture_of([-2, -1, 0, 1, 2]).colors.values()


def test_panels_of_a_figure_share_colours():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    picture_of(["b", "c"], ax=left)
    assert picture_of(["c", "a"]).figure(right) is figure
    assert legend_colors(left)["c"] == legend_colors(right)["c"]
    assert legend_colors(right)["a"] not in legend_colors(left).values()


@pytest.mark.parametrize(("n", "least"), [(6, 0.07), (10, 0.07), (20, 0.045)])
def test_default_colours_stay_apart_under_colour_blindness(n, least):
    seen = colors.perceived(colors.to_rgb([GREY, *colors.distinct_colors(n)]))
    pairs = itertools.combinations(seen.transpose(1, 0, 2), 2)
    assert min(np.linalg.norm(a - b, axis=1).min() for a, b in pairs) > least


def test_palettes():
    assert picture_of(["b", "a"], palette=["red", "C0"]).colors == {"a": "#ff0000", "b": "#1f77b4"}
    assert picture_of(["a", "b"], palette="tab10").colors == {"a": "#1f77b4", "b": "#ff7f0e"}
    assert picture_of(["a", "b"], palette="gray").colors == {"a": "#000000", "b": "#ffffff"}
    partial = picture_of([-1, 0, 5], palette={5: "#0072b2", -1: "k"}).colors
    assert list(partial.items())[:2] == [(5, "#0072b2"), (-1, "#000000")]
    assert partial[0] != partial[5]
    first = picture_of(["a", "b", "c"])
    assert picture_of(["c"], palette=first.colors).colors == {"c": first.colors["c"]}


@pytest.mark.parametrize(
    ("labels", "palette", "is_scale"),
    [
        (range(1950, 2020), None, True),
        (range(-1, 70), None, False),
        ([1, 2, 3], None, False),
        ([1, 2, 3], "magma", True),
        ([np.nan, np.inf], "magma", False),
        (np.linspace(0, 1, 11), None, True),
        (np.linspace(0, 1, 11), ["red", "blue"], True),
    ],
)
def test_measurements_get_a_scale(labels, palette, is_scale):
    picture = picture_of(labels, palette=palette)
    assert (choose_coloring(picture).scale_values is not None) == is_scale
    assert len(picture.figure().axes) == 1 + is_scale


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"palette": ["red"]}, "1 colours for 2 classes"),
        ({"palette": []}, "no colours"),
        ({"palette": "nonesuch"}, "colormaps"),
        ({"palette": {"a": "reddish"}}, "'reddish', which is not a colour"),
        ({"size": (800, 600)}, "in inches"),
        ({"size": 5}, "a width and a height"),
        ({"axes": "xy"}, "titles of x and y"),
        ({"columns": {"year": [1]}}, "1 values in the column 'year' for 2 points"),
        ({"columns": ["year"]}, "a table or a dictionary"),
        ({"ax": Figure()}, "one matplotlib Axes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        picture_of(["a", "b"], **options).figure()


def test_size_resolution_and_pdf(tmp_path):
    picture = picture_of(["a", "b"], names=["one", "two"], size=(3.5, 2))
    picture.save(tmp_path / "p.png", dpi=200)
    with Image.open(tmp_path / "p.png") as image:
        assert image.size == (700, 400)
    for name in "p.pdf", "q.pdf":
        picture.save(tmp_path / name)
    content = (tmp_path / "p.pdf").read_bytes()
    assert content == (tmp_path / "q.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 252 144 ]" in content
    assert b"/FontFile2" in content
    assert b"/Type3" not in content


def test_axes_when_asked():
    assert not picture_of([0, 1]).figure().axes[0].axison
    axes = picture_of([0, 1], axes=("PC 1", "PC 2")).figure().axes[0]
    assert (axes.axison, axes.get_xlabel(), axes.get_ylabel()) == (True, "PC 1", "PC 2")
    assert len(axes.get_yticks())


def test_names_move_apart_when_a_panel_changes(rng):
    figure = Figure((8, 8))
    axes = figure.subplots()
    fv.plot.points(rng.random((250, 2)), names=[f"word{i}" for i in range(250)], ax=axes)
    n_at_first = len(visible_boxes(axes))
    figure.set_size_inches(3, 3)
    figure.draw_without_rendering()
    boxes = visible_boxes(axes)
    assert 20 < len(boxes) < n_at_first / 2
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("seed", range(3))
def test_no_arrow_crosses_a_name(seed):
    keys = [f"word{i}" for i in range(12)]
    vectors = fv.Vectors(keys, np.random.default_rng(seed).standard_normal((12, 20)))
    picture = fv.plot.analogies(vectors, np.reshape(keys, (6, 2)).tolist())
    axes = picture.figure().axes[0]
    boxes = visible_boxes(axes)
    assert len(boxes) == 12
    for arrow in picture.arrows:
        line = Path(axes.transData.transform(picture.points[list(arrow)]))
        assert not any(line.intersects_bbox(box, filled=False) for box in boxes)


def test_labels_are_written_on_the_larger_part_of_their_class(rng):
    centers = np.repeat([[0, 0], [30, 0], [0, 30], [30, 30]], [70, 30, 50, 20], axis=0)
    labels = np.repeat([0, 0, 1, -1], [70, 30, 50, 20])
    picture = fv.plot.points(centers + rng.standard_normal((170, 2)), labels, write_labels=True)
    assert [region.name for region in picture.regions] == ["0", "1"]
    np.testing.assert_allclose([x.center for x in picture.regions], [[0, 0], [0, 30]], atol=1)
    figure = picture.figure()
    assert {text.get_text() for text in figure.axes[0].texts} == {"0", "1"}
    assert not figure.legends


def test_curves_keep_the_order_of_their_models():
    model = SimpleNamespace(loss_curve_=[2.0, 1.0])
    assert list(fv.plot.loss(small=model, large=model).colors) == ["small", "large"]


def test_an_interval_widens_the_axis_and_pushes_its_name_out():
    intervals = np.array([[0.5, 9], [np.nan, np.nan]])
    picture = fv.plot.Picture(np.eye(2), names=["a", "b"], axes=("x", ""), intervals=intervals)
    assert picture.figure().axes[0].texts[0].get_position()[0] > 9
