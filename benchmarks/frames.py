"""The time of a frame on the HTML page of a large map, beside plotly's own page."""

import time
from functools import partial
from statistics import mean

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup
from fastvec.plot.scene import marker_size
from tests.plot.browser import open_browser

N_POINTS, N_CLASSES, N_FRAMES = 100_000, 10, 40
# One event of the gesture in each frame. It returns the milliseconds between frames.
GESTURE = """
const [gesture, nFrames, done] = arguments, area = document.querySelector(".nsewdrag"), times = [];
const { left, top, width, height } = area.getBoundingClientRect();
const at = (i) => ({
  bubbles: true, buttons: +(gesture === "pan"), deltaY: -10,
  clientX: left + width / 2 + 3 * i, clientY: top + height / 2 + i,
});
if (gesture === "pan") area.dispatchEvent(new MouseEvent("mousedown", at(-3)));
requestAnimationFrame(function step() {
  if (times.push(performance.now()) > nFrames) return done(times.slice(1).map((t, i) => t - times[i]));
  if (gesture === "zoom") area.dispatchEvent(new WheelEvent("wheel", at(0)));
  else (gesture === "pan" ? document : area).dispatchEvent(new MouseEvent("mousemove", at(times.length)));
  requestAnimationFrame(step);
});
"""  # noqa: E501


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


FRAME_CASES: dict[str, Case] = {
    f"a frame of {gesture}, 100,000 points": partial(time_frames, gesture=gesture)
    for gesture in ("hover", "pan", "zoom")
}
