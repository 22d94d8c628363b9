// Joins the parts: reads the content that render.py wrote, keeps the selection, and draws frames.

const MAX_NAMES = 300, MAX_NAMES_TRIED = 2500; // in one frame
const MAX_DIAMETER = 12, HOVER_RADIUS = 12, TAP_RADIUS = 20;

const byId = (id) => document.getElementById(id);
const content = JSON.parse(byId("content").textContent);
byId("content").remove();
const points = unpack(content.points, Float64Array), nPoints = points.length / 2;
const order = unpack(content.order, Uint32Array), classes = unpack(content.classes, Uint32Array);
const scaleValues = unpack(content.scaleValues, Float64Array), intervals = unpack(content.intervals, Float64Array);
const table = new Table(content, points);
const writesNames = content.writesNames && Boolean(table.names);
const hasRows = Boolean(content.axes) && !content.axes[1];

const canvas = document.querySelector("canvas"), card = byId("card"), search = byId("search");
const view = new View(points, intervals, content.axes, writesNames && nPoints <= 200 ? 0.15 : 0.04);
const raster = new Raster(canvas), screenPoints = new Float32Array(points.length);
const layers = { names: new Layer(byId("names")), regions: new Layer(byId("regions")), ticks: new Layer(byId("ticks")) };
const spacings = levelSpacings(content.regions);
const colors = pointColors(), faded = new Uint32Array(nPoints).fill(toPixel("#e6e6e6"));
const legend = scaleValues
  ? scaleLegend(byId("legend"), content, scaleValues, select)
  : classLegend(byId("legend"), content, classes, select);

// A point is selected if the legend keeps it, the search finds it, and the lasso holds it.
let pattern = null, lasso = null;
let selected, unselected; // rows in the order of drawing
let namingOrder; // the selected rows, with the first names first
let outline = null, cardRow = -1, isPinned = false;
let isFrameRequested = false, stillTimer = 0;

const pointAt = (row) => [points[2 * row], points[2 * row + 1]];
const screenAt = (row) => [screenPoints[2 * row], screenPoints[2 * row + 1]];

function pointColors() {
  if (!scaleValues) {
    const pixels = content.classColors.map(toPixel);
    return classes.map((index) => pixels[index]);
  }
  const stops = content.scaleColors.map(toPixel), grey = toPixel(content.grey), [low, high] = range(scaleValues);
  return Uint32Array.from(scaleValues, (value) => {
    if (isNaN(value)) return grey;
    const place = ((value - low) / (high - low) || 0) * (stops.length - 1), share = place % 1;
    const from = stops[Math.floor(place)], to = stops[Math.ceil(place)];
    const mix = (shift) => Math.round(((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share) << shift;
    return mix(0) | mix(8) | mix(16);
  });
}

/** Return the diameter of a dot. It grows more slowly than the zoom, so that dots come apart. */
function diameter() {
  const fitted = content.diameter * Math.min(1, Math.sqrt(Math.min(view.width, view.height) / 800));
  return Math.min(MAX_DIAMETER, fitted * view.zoom ** 0.45);
}

function select() {
  const isSelected = new Uint8Array(nPoints).map((_, row) => (
    legend.keeps(row) && (!lasso || isInside(points[2 * row], points[2 * row + 1], lasso)) && (!pattern || table.matches(row, pattern))
  ));
  selected = order.filter((row) => isSelected[row]);
  unselected = order.filter((row) => !isSelected[row]);
  namingOrder = selected.slice().sort();
  const exact = exactMatch();
  if (exact >= 0) namingOrder.copyWithin(1, 0, namingOrder.indexOf(exact))[0] = exact;
  const total = `${nPoints.toLocaleString("en")} ${table.texts ? "text" : "point"}${nPoints === 1 ? "" : "s"}`;
  byId("count").textContent = pattern || unselected.length ? `${selected.length.toLocaleString("en")} of ${total}` : total;
  byId("save").disabled = !selected.length;
  showCard(-1);
  requestFrame(false);
}

/** Return the selected row whose name is the query, if possible in the same case, or else -1. */
function exactMatch() {
  if (!pattern || !table.names) return -1;
  const query = search.value.trim(), lowercase = query.toLowerCase();
  const rows = namingOrder.filter((row) => table.names.at(row).toLowerCase() === lowercase);
  return rows.find((row) => table.names.at(row) === query) ?? rows[0] ?? -1;
}

function requestFrame(isMoving) {
  if (isFrameRequested) return;
  isFrameRequested = true;
  requestAnimationFrame(() => {
    isFrameRequested = false;
    draw(isMoving);
  });
}

function draw(isMoving) {
  view.project(points, screenPoints);
  raster.clear();
  // A few selected points are drawn larger, or they would be lost among the others.
  const size = unselected.length ? Math.max(diameter(), Math.min(7, 200 / Math.sqrt(selected.length))) : diameter();
  const isUnderNames = (writesNames || content.regions.length) && nPoints > 200 && !unselected.length;
  const opacity = isUnderNames ? 0.6 : 0.8;
  const areWhole = [
    raster.drawDots(screenPoints, unselected, faded, diameter(), 1, isMoving),
    raster.drawDots(screenPoints, selected, colors, size, opacity, isMoving),
  ];
  raster.show();
  const room = new Room(view.frame, drawLines(size));
  if (content.axes) {
    raster.drawFrame(view.frame);
    writeAxes(layers.ticks, view, content.lines);
  }
  if (outline) raster.drawLine([...outline, outline[0]], "#1c1c1c");
  else if (lasso) raster.drawLine([...lasso, lasso[0]].map((corner) => view.toScreen(corner)), "#888", 1);
  // While a search is on, the names that it finds come before those of the regions.
  if (pattern) writeNames(room, size);
  writeRegions(layers.regions, room, view, content.regions, spacings);
  if (!pattern) writeNames(room, size);
  placeCard();
  clearTimeout(stillTimer);
  if (areWhole.includes(false)) stillTimer = setTimeout(requestFrame, 150, false);
}

/** Draw the selected points' curves, intervals and arrows, and return their straight pieces. */
function drawLines(size) {
  const segments = [];
  function line(positions, color) {
    raster.drawLine(positions, color);
    positions.slice(1).forEach((position, i) => segments.push([positions[i], position]));
  }
  if (hasRows) line([[view.toX(0), 0], [view.toX(0), view.height]], "#0002");
  for (const [index, color] of content.lines ? content.classColors.entries() : []) {
    line(Array.from(selected.filter((row) => classes[row] === index).sort(), screenAt), color);
  }
  for (const row of intervals ? selected : []) {
    const ends = [0, 1].map((end) => [view.toX(intervals[2 * row + end]), screenPoints[2 * row + 1]]);
    if (isFinite(ends[0][0] + ends[1][0])) line(ends, content.classColors[classes[row]]);
  }
  for (const arrow of content.arrows) {
    if (!arrow.some((row) => selected.includes(row))) continue;
    raster.drawArrow(...arrow.map(screenAt), size / 2 + 2);
    segments.push(arrow.map(screenAt));
  }
  return segments;
}

function writeNames(room, size) {
  const layer = layers.names, isBackground = content.regions.length > 0 && !pattern;
  const style = { size: nPoints <= 100 ? 14 : isBackground ? 11 : 12, color: isBackground ? "#555" : "", tag: pattern ? "mark" : "span" };
  const nRows = writesNames || (pattern && table.names) ? namingOrder.length : 0;
  for (let k = 0, nTried = 0; k < nRows && nTried < MAX_NAMES_TRIED && layer.kept.size < MAX_NAMES; k++) {
    const row = namingOrder[k], x = screenPoints[2 * row], y = screenPoints[2 * row + 1];
    if (x < view.frame.left || x > view.width || y < 0 || y > view.frame.bottom || !table.names.at(row)) continue;
    nTried++;
    const caption = { text: table.names.at(row).replace(/\s/g, " "), ...style };
    // In a chart of rows, a name goes on the side away from x = 0, and beyond any interval.
    const sign = hasRows && points[2 * row] < 0 ? -1 : 1, end = intervals?.[2 * row + (sign > 0)];
    const anchor = [isFinite(end) ? view.toX(end) : x, y];
    const sides = SIDES.slice(0, nPoints <= 200 ? 8 : 2).map(([sideX, sideY]) => [sign * sideX, sideY]);
    const box = room.claim(sides.map((side) => layer.box(caption, anchor, side, size / 2 + 1)), isBackground ? 5 : 0);
    if (box) layer.write(row, caption, box);
  }
  layer.finish();
}

/** Return the selected row nearest to a position, or -1 if none is within `radius`. */
function nearestRow([x, y], radius) {
  let nearest = -1, least = radius ** 2;
  for (const row of selected) {
    const distance = (screenPoints[2 * row] - x) ** 2 + (screenPoints[2 * row + 1] - y) ** 2;
    if (distance <= least) [nearest, least] = [row, distance];
  }
  return nearest;
}

/** Show the card of a row, or none for -1. A pinned card has the whole text, and stays. */
function showCard(row, pins = false) {
  if (row === cardRow && pins === isPinned) return;
  cardRow = row;
  isPinned = pins && row >= 0;
  card.hidden = byId("ring").hidden = row < 0;
  card.classList.toggle("pinned", isPinned);
  if (row >= 0) card.replaceChildren(...table.describe(row, pattern, isPinned, content.axes));
  card.scrollTop = 0;
  placeCard();
}

/** Put the card below its point or else above it, and keep it inside the picture. */
function placeCard() {
  if (cardRow < 0) return;
  const GAP = 14, [x, y] = screenAt(cardRow), { offsetWidth: width, offsetHeight: height } = card;
  const clamp = (value, room) => Math.max(8, Math.min(value, room - 8));
  const left = clamp(x + GAP + width > view.width ? x - GAP - width : x + GAP, view.width - width);
  const top = clamp(y + GAP + height > view.height && y > view.height / 2 ? y - GAP - height : y + GAP, view.height - height);
  card.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
  byId("ring").style.transform = `translate(${x}px, ${y}px)`;
}

function setSelecting(isOn) {
  byId("lasso").setAttribute("aria-pressed", isOn);
  canvas.classList.toggle("selecting", isOn);
}

function resize() {
  const { clientWidth: width, clientHeight: height } = byId("picture");
  view.resize(width, height);
  raster.resize(width, height);
  draw(false);
}

const isSelecting = () => canvas.classList.contains("selecting");
listenToGestures(canvas, view, {
  isSelecting,
  move() {
    if (!isPinned) showCard(-1);
    requestFrame(true);
  },
  hover: (position) => isPinned || showCard(position ? nearestRow(position, HOVER_RADIUS) : -1),
  tap: (position) => showCard(isPinned ? -1 : nearestRow(position, TAP_RADIUS), true),
  outline(positions) {
    outline = positions;
    requestFrame(true);
  },
  select(positions) {
    outline = null;
    lasso = positions?.map((position) => view.toData(position));
    setSelecting(false);
    select();
  },
});
search.addEventListener("input", () => {
  pattern = toPattern(search.value);
  select();
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !selected.length) return;
  const exact = exactMatch(), rows = exact >= 0 ? [exact] : selected;
  view.fit(Array.from(rows, pointAt).flat(), Math.sqrt(nPoints / 100));
  requestFrame(false);
});
document.addEventListener("keydown", (event) => event.key === "Escape" && showCard(-1));
byId("lasso").addEventListener("click", () => setSelecting(!isSelecting()));
byId("save").addEventListener("click", () => {
  const href = URL.createObjectURL(table.toCsv(selected.slice().sort()));
  Object.assign(element("a"), { href, download: "selection.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});
byId("reset").addEventListener("click", () => {
  search.value = "";
  pattern = lasso = null;
  legend.reset();
  view.reset();
  setSelecting(false);
  select();
});

document.querySelector("h1").textContent = content.title;
search.hidden = !table.searched.length;
byId("legend").hidden = !scaleValues && !content.classNames.length;
byId("legend").open = innerWidth > 640;
select();
resize();
new ResizeObserver(resize).observe(byId("picture"));
