"""Named maps: from a file to a page, drawing a figure, and the frames of a large page."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.quality.regions import our_groups, peer_groups, score_groups
from fastvec.plot.scene import marker_size
from tests.plot.browser import open_browser

FILES = {
    "reviews": "reviews.jsonl",
    "newsgroups": "labelled/newsgroups.jsonl",
    "banking": "labelled/banking.jsonl",
}
N_POINTS, N_CLASSES, N_FRAMES = 100_000, 10, 40
# One event of the gesture in each frame. It returns the milliseconds between frames.
GESTURE = """
const [gesture, nFrames, done] = arguments, times = [];
const plotly = document.querySelector(".nsewdrag"), area = plotly ?? document.querySelector("canvas");
const { left, top, width, height } = area.getBoundingClientRect();
const at = (i) => ({
  bubbles: true, buttons: +(gesture === "pan"), deltaY: -20,
  clientX: left + width / 2 + 3 * i, clientY: top + height / 2 + i,
});
const event = (type, i) => plotly ? new MouseEvent(`mouse${type}`, at(i)) : new PointerEvent(`pointer${type}`, at(i));
if (gesture === "pan") area.dispatchEvent(event("down", -3));
requestAnimationFrame(function step() {
  if (times.push(performance.now()) > nFrames) return done(times.slice(1).map((t, i) => t - times[i]));
  if (gesture === "zoom") area.dispatchEvent(new WheelEvent("wheel", at(0)));
  else (gesture === "pan" && plotly ? document : area).dispatchEvent(event("move", times.length));
  requestAnimationFrame(step);
});
"""  # noqa: E501


def read(path: Path) -> tuple[list[str], list[str]]:
    with open(path, encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def run_command(path: Path, page: Path, threads: int) -> Figures:
    command = [sys.executable, "-m", "fastvec", "map", path, "-o", page, f"--n-jobs={threads}"]
    with timed(children=True) as figures:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return figures


def run_peer(path: Path) -> Figures:
    with timed() as figures:
        texts, labels = read(path)
        groups = peer_groups(texts, 30, seed=0)
    return {"seconds": figures["seconds"]} | score_groups(groups, texts, labels)


def time_file(setup: Setup, name: str) -> dict[str, Figures]:
    path = setup.data / FILES[name]
    page = setup.scratch / "map.html"
    ours = measure(run_command, path, page, setup.threads, repeats=setup.repeats)
    texts, labels = read(path)
    ours |= score_groups(our_groups(fv.plot.documents(texts)), texts, labels)
    return {"scikit-learn, with no map": measure(run_peer, path), "`fastvec map`": ours}


def draw_ours(picture: fv.plot.Picture, path: Path) -> Figures:
    with timed("fastvec.plot.static", "scipy.ndimage") as figures:
        picture.save(path)
    return figures


def draw_datamapplot(picture: fv.plot.Picture, path: Path) -> Figures:
    import datamapplot

    names = picture.to_pandas()["region"].fillna("Unlabelled").to_numpy()
    options = {"font_family": "DejaVu Sans", "use_system_fonts": True, "figsize": (10, 10)}
    with timed() as figures:
        datamapplot.create_plot(picture.points, names, **options)[0].savefig(path, dpi=130)
    return figures


def time_figure(setup: Setup) -> dict[str, Figures]:
    picture = fv.plot.documents(read(setup.data / FILES["banking"])[0])
    path = setup.scratch / "map.png"
    return {
        "datamapplot": measure(draw_datamapplot, picture, path),
        "fastvec": measure(draw_ours, picture, path, repeats=setup.repeats),
    }


def time_frames(setup: Setup, gesture: str) -> dict[str, Figures]:
    from plotly.graph_objects import Figure, Scattergl

    rng, names = np.random.default_rng(0), np.array([f"w{i}" for i in range(N_POINTS)])
    points, labels = rng.standard_normal((N_POINTS, 2)), rng.integers(N_CLASSES, size=N_POINTS)
    paths = {program: setup.scratch / f"{program}.html" for program in ("plotly", "fastvec")}
    picture = fv.plot.points(points, labels, names=names)
    picture.save(paths["fastvec"])
    style = {"mode": "markers", "marker": {"size": 1 + marker_size(N_POINTS), "opacity": 0.7}}
    groups = (labels == label for label in range(N_CLASSES))
    traces = [Scattergl(x=points[g, 0], y=points[g, 1], text=names[g], **style) for g in groups]
    Figure(traces, {"dragmode": "pan"}).write_html(paths["plotly"], config={"scrollZoom": True})
    results = {}
    for program, path in paths.items():
        with open_browser() as browser:
            browser.set_script_timeout(120)
            browser.get(path.as_uri())
            time.sleep(3)  # for the first drawing
            frames = browser.execute_async_script(GESTURE, gesture, N_FRAMES)
        results[program] = {"seconds": mean(frames) / 1000}
    return results


CASES: dict[str, Case] = {
    **{f"{name}, from the file": partial(time_file, name=name) for name in FILES},
    "banking, drawing a PNG": time_figure,
    **{
        f"a frame of {gesture}, 100,000 points": partial(time_frames, gesture=gesture)
        for gesture in ("hover", "pan", "zoom")
    },
}
