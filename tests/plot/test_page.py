"""The HTML page, in a real browser."""

import csv
import shutil

import numpy as np
import pytest

import fastvec as fv
from fastvec.io.csv_cells import escape_formula
from tests.plot.browser import open_browser
from tests.plot.odd_text import KINDS, ODD, odd_pictures

pytest.importorskip("selenium")
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.wait import WebDriverWait

TEXTS = [
    *ODD,
    "=1+1",
    "'@a",
    ' -2, "b"\nc',
    "<!--<script>",
    "汉字 😀 {{scripts}}",
    "Été " * 400 + "end",
]
GRID = np.array([(i % 4, i // 4) for i in range(len(TEXTS))], float)


class Page:
    """A browser, with the steps that a reader takes."""

    def __init__(self, browser, folder):
        self.browser = browser
        self.folder = folder
        self.run = browser.execute_script

    def open(self, picture):
        picture.save(self.folder / "p.html")
        self.browser.get((self.folder / "p.html").as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def shown(self, selector):
        """Return the texts of some elements, once the next frame is drawn."""
        script = """requestAnimationFrame(() => arguments[1](
            [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)))"""
        return self.browser.execute_async_script(script, selector)

    def place(self, x, y):
        """Return where a point of the plane is in the window."""
        script = """const [x, y] = view.toScreen(arguments), box = canvas.getBoundingClientRect();
            return [Math.round(box.left + x), Math.round(box.top + y)]"""
        return self.run(script, float(x), float(y))

    def mouse_at(self, x, y, actions=None):
        actions = actions or ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self.place(x, y))
        return actions

    def scroll(self, pixels, x, y):
        origin = ScrollOrigin.from_viewport(*self.place(x, y))
        ActionChains(self.browser, duration=0).scroll_from_origin(origin, 0, pixels).perform()
        self.shown("canvas")

    def touch(self, kind, *places):
        points = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(places)]
        event = {"type": f"touch{kind}", "touchPoints": points}
        self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    def n_colored_pixels(self):
        return self.run("return raster.pixels.filter((pixel) => pixel !== WHITE).length")

    def saved_rows(self):
        options = {"behavior": "allow", "downloadPath": str(self.folder)}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", options)
        self.find("#save").click()
        path = self.folder / "selection.csv"
        WebDriverWait(self.browser, 20, 0.05).until(lambda _: path.exists() and path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromedriver are not installed")
    with open_browser() as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def documents(**options):
    columns = {"=sum": np.arange(len(TEXTS)) - 3, "odd": TEXTS[::-1]}
    options |= {"labels": np.arange(len(TEXTS)) % 3, "columns": columns, "n_regions": 0}
    return fv.plot.documents(TEXTS, points=GRID, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_odd_keys_stay_text(page, kind):
    picture = odd_pictures()[kind]
    page.open(picture)
    selector = "#legend span" if kind in ("labels", "loss") else "#names span"
    assert set(ODD) <= set(page.shown(selector))
    assert page.shown("h1") == [picture.title]


def test_a_card_wraps_its_text_and_a_click_shows_all_of_it(page):
    page.open(documents())
    page.mouse_at(*GRID[4]).perform()
    assert page.shown("#card p") == [TEXTS[4]]
    assert page.shown("#card dt") == ["label", "=sum", "odd"]
    assert page.shown("#card dd") == ["1", "1", TEXTS[-5]]
    page.mouse_at(*GRID[-1]).perform()
    assert page.shown("#card p")[0].endswith("…")
    assert page.find("#card").size["width"] < 420 < 6 * page.find("#card p").size["height"]
    page.mouse_at(*GRID[-1]).click().perform()
    page.mouse_at(*GRID[0]).perform()
    assert page.shown("#card p") == [TEXTS[-1]]


@pytest.mark.parametrize(
    ("query", "row", "count"), [("ÉTÉ  END", 11, 1), ("script", 9, 3), ("1+1", 6, 1), ("😀", 10, 1)]
)
def test_search_counts_and_marks_matches_inside_texts(page, query, row, count):
    page.open(documents())
    page.run("search.value = arguments[0]; search.dispatchEvent(new Event('input'))", query)
    assert page.shown("#count") == [f"{count} of 12 texts"]
    page.mouse_at(*GRID[row]).perform()
    assert page.shown("#card p mark")[0].lower().split() == query.lower().split()


def test_the_saved_table_keeps_text_as_text(page):
    page.open(documents())
    rows = page.saved_rows()
    assert list(rows[0]) == ["row", "x", "y", "text", "label", "'=sum", "odd"]
    assert [row["text"] for row in rows] == list(map(escape_formula, TEXTS))
    assert [row["'=sum"] for row in rows] == list(map(str, range(-3, 9)))
    assert [[float(row["x"]), float(row["y"])] for row in rows] == GRID.tolist()


def test_the_legend_and_the_lasso_narrow_the_selection(page):
    page.open(documents())
    page.find("#legend button:nth-of-type(1)").click()
    assert page.shown("#count") == ["4 of 12 texts"]
    page.mouse_at(*GRID[1]).perform()
    assert not page.find("#card").is_displayed()
    page.find("#legend button:nth-of-type(2)").click()
    page.find("#lasso").click()
    actions = page.mouse_at(-0.1, -0.1).click_and_hold()
    for corner in (1.5, -0.1), (1.5, 1.5), (-0.1, 1.5):
        page.mouse_at(*corner, actions)
    actions.release().perform()
    assert [row["row"] for row in page.saved_rows()] == ["0", "1", "4"]
    page.find("#reset").click()
    assert page.shown("#count") == ["12 texts"]


def test_a_scale_filters_by_range(page):
    page.open(fv.plot.points(GRID, [*np.arange(11.0), None]))
    assert page.shown("#count") == ["12 points"]
    page.find("#legend input").send_keys("\ue014" * 5)  # The right arrow raises the least value.
    assert page.shown("#count") == ["10 of 12 points"]


def test_zooming_keeps_its_place_grows_the_dots_and_shows_finer_names(page):
    points = np.repeat([[0, 0], [1, 0], [100, 100], [101, 100]], 1000, axis=0).astype(float)
    rows = np.arange(4000)
    regions = [
        fv.plot.Region("<b>near", 0, (0.5, 0), rows[:2000]),
        fv.plot.Region("far", 0, (100.5, 100), rows[2000:]),
        *(
            fv.plot.Region(f"part {i}", 1, tuple(points[1000 * i]), rows[rows // 1000 == i])
            for i in range(4)
        ),
    ]
    page.open(fv.plot.Picture(points, regions=regions))
    assert page.shown("#regions span") == ["<b>near", "far"]
    n_pixels, place = page.n_colored_pixels(), page.place(0.5, 0)
    page.scroll(-1300, 0.5, 0)
    assert {*page.shown("#regions span")} == {"<b>near", "part 0", "part 1"}
    assert page.n_colored_pixels() > 2 * n_pixels
    np.testing.assert_allclose(page.place(0.5, 0), place, atol=15)


def test_unwritten_names_can_still_be_found(page):
    picture = fv.plot.points(np.eye(2), names=["one", "two"], write_names=False)
    assert not picture.figure().axes[0].texts
    page.open(picture)
    assert page.shown("#names > *") == []
    page.find("#search").send_keys("w")
    assert page.shown("#names > *") == ["two"]


def test_search_zoom_and_hover_on_a_large_page(page, rng):
    points = rng.standard_normal((100_000, 2))
    page.open(fv.plot.points(points, names=[*(f"w{i}" for i in range(99_999)), "W1"]))
    names = WebDriverWait(page.browser, 20, 0.05).until(lambda _: page.shown("#names span"))
    assert names[0] == "w0"
    page.find("#search").send_keys("W1\n")
    assert page.shown("#count") == ["11,112 of 100,000 points"]
    assert "W1" in page.shown("#names mark")
    assert page.run("return view.zoom") > 10
    page.mouse_at(*points[-1]).perform()
    assert page.shown("#card b") == ["W1"]


@pytest.mark.parametrize("points", [[[5, 5]], [[0, 1], [0, 2]], [[1e300, 0], [-1e300, 1e-300]]])
@pytest.mark.parametrize("axes", [False, True])
def test_a_picture_without_width_or_height_is_drawn(page, points, axes):
    page.open(fv.plot.points(points, axes=axes))
    assert page.n_colored_pixels() > 20


def test_a_phone_fits_the_page_and_can_pinch_and_tap(page):
    metrics = {"width": 360, "height": 640, "deviceScaleFactor": 2, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        page.open(documents(title="A long title " * 5))
        page.touch("Start", page.place(*GRID[-1]))
        page.touch("End")
        assert page.shown("#card p") == [TEXTS[-1]]
        for part in "#card", "#search", "#save", "#legend", "canvas":
            box = page.find(part).rect
            assert 0 <= box["x"] < box["x"] + box["width"] <= 360
            assert 0 <= box["y"] < box["y"] + box["height"] <= 641
        page.touch("Start", (150, 620), (210, 620))
        page.touch("Move", (120, 620), (240, 620))
        page.touch("End")
        page.shown("canvas")
        assert page.run("return view.zoom") == pytest.approx(2)
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_notebook_shows_two_pages_apart(page):
    frames = documents()._repr_html_() + odd_pictures()["words"]._repr_html_()
    (page.folder / "cells.html").write_text(f"<meta charset='utf-8'>{frames}", encoding="utf-8")
    page.browser.get((page.folder / "cells.html").as_uri())
    page.browser.switch_to.frame(0)
    assert page.run("return table.texts.cells") == TEXTS
    page.browser.switch_to.parent_frame()
    page.browser.switch_to.frame(1)
    assert page.find("#count").get_attribute("textContent") == "6 points"
    page.browser.switch_to.parent_frame()
