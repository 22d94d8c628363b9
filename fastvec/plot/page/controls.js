// The gestures on the picture, and the legend.

const TAP_DISTANCE = 5; // A pointer that moves no further has tapped, and not dragged.
const MAX_LEGEND_CLASSES = 1000;

/** Turn the mouse, fingers and keys on a canvas into moves of a view and calls of `actions`. */
function listenToGestures(canvas, view, actions) {
  const pointers = new Map();
  let travel = 0, outline = null;
  const positionOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };
  const distance = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, positionOf(event));
    travel = pointers.size > 1 ? Infinity : 0;
    outline = pointers.size === 1 && (event.shiftKey || actions.isSelecting()) ? [positionOf(event)] : null;
  });
  canvas.addEventListener("pointermove", (event) => {
    const position = positionOf(event), last = pointers.get(event.pointerId);
    if (!last) return actions.hover(position);
    pointers.set(event.pointerId, position);
    travel += distance(position, last);
    if (outline) return actions.outline((outline = [...outline, position]));
    view.pan((position[0] - last[0]) / pointers.size, (position[1] - last[1]) / pointers.size);
    const other = [...pointers.values()].find((held) => held !== position);
    if (other && distance(last, other) > 0) {
      view.zoomAt([(position[0] + other[0]) / 2, (position[1] + other[1]) / 2], distance(position, other) / distance(last, other));
    }
    actions.move();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (outline) actions.select(travel > TAP_DISTANCE ? outline : null);
    else if (travel <= TAP_DISTANCE) actions.tap(positionOf(event));
    outline = null;
  });
  canvas.addEventListener("pointercancel", (event) => {
    pointers.delete(event.pointerId);
    actions.outline((outline = null));
  });
  canvas.addEventListener("pointerleave", () => actions.hover(null));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    view.zoomAt(positionOf(event), Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.0025))); // A trackpad's pinch sets ctrlKey.
    actions.move();
  }, { passive: false });
  canvas.addEventListener("dblclick", (event) => {
    view.zoomAt(positionOf(event), 2);
    actions.move();
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    if (step) view.pan(...step);
    else view.zoomAt(view.middle, factor);
    actions.move();
  });
}

/** Return whether a position lies inside a polygon, by counting the edges to its right. */
function isInside(x, y, polygon) {
  let inside = false;
  for (let i = 0, j = polygon.length - 1; i < polygon.length; j = i++) {
    const a = polygon[i], b = polygon[j];
    if (a[1] > y !== b[1] > y && x < a[0] + ((y - a[1]) * (b[0] - a[0])) / (b[1] - a[1])) inside = !inside;
  }
  return inside;
}

/** Add a button for each class. The first click shows that class alone, and later ones add or remove. */
function classLegend(container, { classNames, classColors }, classes, onChange) {
  const chosen = new Set(), counts = new Uint32Array(classNames.length);
  for (const index of classes) counts[index]++;
  const buttons = classNames.slice(0, MAX_LEGEND_CLASSES).map((name, index) => {
    const dot = element("i"), button = element("button", dot, element("span", name), element("small", counts[index].toLocaleString("en")));
    dot.style.background = classColors[index];
    button.addEventListener("click", () => {
      if (!chosen.delete(index)) chosen.add(index);
      update();
      onChange();
    });
    return container.appendChild(button);
  });
  if (classNames.length > buttons.length) container.append(`and ${classNames.length - buttons.length} more`);
  const update = () => buttons.forEach((button, index) => button.setAttribute("aria-pressed", !chosen.size || chosen.has(index)));
  update();
  return {
    keeps: (row) => !chosen.size || chosen.has(classes[row]),
    reset() {
      chosen.clear();
      update();
    },
  };
}

/** Add a bar of the scale's colours, and sliders for the least and the greatest value to show. */
function scaleLegend(container, { scaleColors }, values, onChange) {
  const STEPS = 1000, [least, greatest] = range(values);
  const bar = Object.assign(element("div"), { id: "scale" }), caption = element("output");
  bar.style.background = `linear-gradient(to right, ${scaleColors.length > 1 ? scaleColors : [...scaleColors, ...scaleColors]})`;
  const sliders = ["least value", "greatest value"].map((ariaLabel) => Object.assign(element("input"), { type: "range", max: STEPS, ariaLabel }));
  let low, high;
  function update() {
    [low, high] = sliders.map(({ value }) => (+value === STEPS ? greatest : least + (value / STEPS) * (greatest - least)));
    caption.textContent = `${+low.toPrecision(5)} to ${+high.toPrecision(5)}`;
  }
  function reset() {
    [sliders[0].value, sliders[1].value] = [0, STEPS];
    update();
  }
  container.append(bar, ...sliders, caption);
  container.addEventListener("input", () => {
    update();
    onChange();
  });
  reset();
  return { keeps: (row) => (low === least && high === greatest) || (values[row] >= low && values[row] <= high), reset };
}
