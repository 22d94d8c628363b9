// Writes names over the picture where they have room. Each is an element, which keeps it text.

const SIDES = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]];
const BAND = 32; // the height of the bands in which boxes are filed

/** Return a new element with the given text or children. Text is never read as HTML. */
function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** The space inside a frame, of which names claim boxes. */
class Room {
  constructor(frame, segments) {
    Object.assign(this, { frame, segments, bands: [] });
  }

  isFree({ left, top, right, bottom }, margin) {
    const { frame } = this;
    if (left < frame.left || right > frame.right || top < frame.top || bottom > frame.bottom) return false;
    for (let band = Math.floor((top - margin) / BAND); band * BAND <= bottom + margin; band++) {
      for (const box of this.bands[band] ?? []) {
        if (left - margin < box.right && right + margin > box.left && top - margin < box.bottom && bottom + margin > box.top) return false;
      }
    }
    return true;
  }

  /** Return whether any segment meets a box, by the separating axis test. */
  crossesLine({ left, top, right, bottom }) {
    const halfWidth = (right - left) / 2, halfHeight = (bottom - top) / 2;
    return this.segments.some(([[x0, y0], [x1, y1]]) => {
      const dx = (x1 - x0) / 2, dy = (y1 - y0) / 2, x = x0 + dx - left - halfWidth, y = y0 + dy - top - halfHeight;
      const isNear = Math.abs(x) <= halfWidth + Math.abs(dx) && Math.abs(y) <= halfHeight + Math.abs(dy);
      return isNear && Math.abs(x * dy - y * dx) <= halfWidth * Math.abs(dy) + halfHeight * Math.abs(dx);
    });
  }

  /** Take the first free box that no line crosses, or else the first free one, and return it. */
  claim(choices, margin) {
    const free = choices.filter((box) => this.isFree(box, margin));
    const best = free.find((box) => !this.crossesLine(box)) ?? free[0];
    if (!best) return null;
    for (let band = Math.floor(best.top / BAND); band * BAND <= best.bottom; band++) (this.bands[band] ??= []).push(best);
    return best;
  }
}

/** The texts in one container. A text that stays from frame to frame keeps its element. */
class Layer {
  constructor(container) {
    Object.assign(this, { container, nodes: new Map(), kept: new Set(), widths: new Map() });
    this.ruler = document.createElement("canvas").getContext("2d");
  }

  /** Return the box of a caption that is centred on a position, and then moved to a `side`. */
  box({ text, size, weight = 400 }, [x, y], [sideX, sideY] = [0, 0], gap = 0) {
    const key = `${size} ${weight} ${text}`;
    if (!this.widths.has(key)) {
      this.ruler.font = `${weight} ${size}px sans-serif`;
      const lines = text.split("\n");
      this.widths.set(key, [2 + Math.max(...lines.map((line) => this.ruler.measureText(line).width)), 1.15 * size * lines.length]);
    }
    const [width, height] = this.widths.get(key);
    const left = x - width / 2 + sideX * (width / 2 + gap), top = y - height / 2 + sideY * (height / 2 + gap);
    return { left, top, right: left + width, bottom: top + height };
  }

  write(id, { text, size, weight = 400, color = "", tag = "span", turn = 0 }, { left, top }) {
    const key = `${id} ${tag} ${size} ${weight}`;
    let node = this.nodes.get(key);
    if (!node) {
      node = this.container.appendChild(element(tag, text));
      Object.assign(node.style, { fontSize: `${size}px`, fontWeight: weight, color });
      this.nodes.set(key, node);
    }
    node.style.transform = `translate(${Math.round(left + 1)}px, ${Math.round(top)}px) rotate(${turn}deg)`;
    this.kept.add(key);
  }

  /** Remove the texts that were not written since the last call. */
  finish() {
    for (const [key, node] of this.nodes) {
      if (this.kept.has(key)) continue;
      node.remove();
      this.nodes.delete(key);
    }
    this.kept.clear();
  }
}

/** Return for each level of regions the median distance from a name to the nearest other one. */
function levelSpacings(regions) {
  const spacings = [];
  for (let level = 0; regions.some((region) => region.level >= level); level++) {
    const centers = regions.filter((region) => region.level === level).map((region) => region.center).slice(0, 2000);
    const nearest = centers.map(([x, y]) => Math.min(...centers.map(([u, v]) => Math.hypot(u - x, v - y) || Infinity)));
    spacings.push(nearest.sort((a, b) => a - b)[nearest.length >> 1] ?? 0);
  }
  return spacings;
}

/** Write the names of the largest regions, and of each finer level that the zoom has spread out. */
function writeRegions(layer, room, view, regions, spacings) {
  const MIN_SPACING = 48, isNarrow = view.width < 640;
  const finest = Math.max(0, spacings.findLastIndex((spacing) => spacing * view.scaleX >= MIN_SPACING));
  regions.forEach(({ name, level, center, color }, id) => {
    if (level > finest || level < finest - 1) return;
    const isMain = level < finest || !finest;
    const caption = { text: name, color, size: (isMain ? 13 : 11) - (isNarrow ? 2 : 0) * isMain, weight: isMain ? 700 : 400 };
    const position = view.toScreen(center), centered = layer.box(caption, position);
    if (position[0] < 0 || position[0] > view.width || position[1] < 0 || position[1] > view.height) return;
    const beside = SIDES.slice(0, 4).map((side) => layer.box(caption, position, side, -4));
    const box = room.claim(isMain ? [centered, ...beside] : [centered], isMain ? 2 : 6);
    if (box) layer.write(id, caption, box);
  });
  layer.finish();
}

/** Write the ticks and the title of each axis that has a title. */
function writeAxes(layer, view, hasWholeX) {
  const { left, bottom } = view.frame, [middleX, middleY] = view.middle;
  const write = (id, text, position, side, turn) => {
    const caption = { text: String(text), size: 12, turn };
    layer.write(id, caption, layer.box(caption, position, side, 6));
  };
  for (const x of view.ticks(0, hasWholeX ? 1 : 0)) write(`x${x}`, x, [view.toX(x), bottom], [0, 1]);
  write("x", view.axes[0], [middleX, bottom + 18], [0, 1]);
  if (view.axes[1]) {
    for (const y of view.ticks(1, 0)) write(`y${y}`, y, [left, view.toY(y)], [-1, 0]);
    write("y", view.axes[1], [12, middleY], [0, 0], -90);
  }
  layer.finish();
}
