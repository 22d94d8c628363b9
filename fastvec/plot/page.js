// Draws `content` from page.py, writes the names that fit in the view, and adds a search box.
content.figure.config.plotGlPixelRatio = Math.min(2, devicePixelRatio); // plotly always takes 2
Plotly.newPlot("picture", content.figure).then((plot) => {
  const { names, writesNames } = content;
  if (!names.length) return;
  const bytes = atob(content.positions.bdata);
  const positions = new Float64Array(new Uint8Array(bytes.length).map((_, i) => bytes.charCodeAt(i)).buffer);
  const lowercaseNames = names.map((name) => name.toLowerCase());
  const MAX_NAMES = 400, MAX_TRIES = 5000, HEIGHT = 15;

  // Names are plain elements, which keeps them text, and spares plotly a redraw at each move.
  const layer = plot.appendChild(document.createElement("div"));
  layer.id = "names";
  layer.style = "position:absolute;inset:0;overflow:hidden;pointer-events:none;font:12px sans-serif";
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = "12px sans-serif";
  let matches = [];

  function writeNames() {
    const { xaxis, yaxis } = plot._fullLayout, boxes = [], spans = [];
    let tries = 0;
    function write(i, found) {
      const x = xaxis.l2p(positions[2 * i]) + 6, y = yaxis.l2p(positions[2 * i + 1]) - HEIGHT / 2;
      if (x < 0 || x > xaxis._length || y < -HEIGHT || y > yaxis._length) return;
      tries++;
      const end = x + ruler.measureText(names[i]).width + 3;
      if (boxes.some((box) => x < box.end && end > box.x && Math.abs(y - box.y) < HEIGHT)) return;
      boxes.push({ x, y, end });
      const span = document.createElement(found ? "mark" : "span");
      span.textContent = names[i];
      span.style = `position:absolute;white-space:pre;left:${x + xaxis._offset}px;top:${y + yaxis._offset}px`;
      spans.push(span);
    }
    matches.forEach((i) => write(i, true));
    const nWritten = writesNames ? names.length : 0;
    for (let i = 0; i < nWritten && spans.length < MAX_NAMES && tries < MAX_TRIES; i++) write(i, false);
    layer.replaceChildren(...spans);
  }

  function search(query, jump) {
    const wanted = query.trim().toLowerCase();
    const exact = names.includes(query) ? names.indexOf(query) : lowercaseNames.indexOf(wanted);
    matches = exact >= 0 ? [exact] : [];
    for (let i = 0; wanted && i < names.length && matches.length < MAX_NAMES; i++) {
      if (lowercaseNames[i].startsWith(wanted) && i !== exact) matches.push(i);
    }
    if (!jump || !matches.length) return writeNames();
    const zoom = Math.min(1, Math.sqrt(100 / names.length)) / 2;
    const around = (axis) => [-1, 1].map((side) => positions[2 * matches[0] + axis] + side * zoom * extents[axis]);
    Plotly.relayout(plot, { "xaxis.range": around(0), "yaxis.range": around(1) });
  }

  const extents = [plot._fullLayout.xaxis, plot._fullLayout.yaxis].map(({ range }) => range[1] - range[0]);
  const box = plot.appendChild(document.createElement("input"));
  Object.assign(box, { id: "search", type: "search", placeholder: "Find a name; Enter zooms" });
  box.style = "position:absolute;top:8px;left:8px;width:14em;padding:4px";
  box.addEventListener("input", () => search(box.value, false));
  box.addEventListener("keydown", (event) => event.key === "Enter" && search(box.value, true));
  plot.on("plotly_relayouting", () => layer.replaceChildren());
  plot.on("plotly_relayout", writeNames);
  plot.on("plotly_afterplot", writeNames);
  writeNames();
});
