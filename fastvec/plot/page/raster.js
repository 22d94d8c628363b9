// Draws dots by blending them into an array of pixels. That takes milliseconds for 100,000 dots
// and needs no graphics card, without which WebGL takes a quarter of a second.

const MOVING_BUDGET = 5e6; // pixels blended in a frame of a gesture; a still frame gets all dots
const WHITE = 0xffffffff;

/** Return "#rrggbb" as a pixel of `ImageData`, without opacity. */
function toPixel(color) {
  const [red, green, blue] = [1, 3, 5].map((i) => parseInt(color.slice(i, i + 2), 16));
  return red | (green << 8) | (blue << 16);
}

class Raster {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
  }

  resize(width, height) {
    this.ratio = Math.min(2, devicePixelRatio);
    this.canvas.width = Math.max(1, Math.round(width * this.ratio));
    this.canvas.height = Math.max(1, Math.round(height * this.ratio));
    this.image = this.context.createImageData(this.canvas.width, this.canvas.height);
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.context.scale(this.ratio, this.ratio);
  }

  clear() { this.pixels.fill(WHITE); }
  show() { this.context.putImageData(this.image, 0, 0); }

  /** Return the pixels of a dot around its centre, and their opacities out of 256. */
  stamp(diameter, opacity) {
    const radius = (diameter * this.ratio) / 2, reach = Math.ceil(radius - 0.5), columns = [], offsets = [], weights = [];
    for (let y = -reach; y <= reach; y++) {
      for (let x = -reach; x <= reach; x++) {
        const coverage = Math.min(1, radius + 0.5 - Math.hypot(x, y));
        if (coverage < 0.1) continue;
        columns.push(x);
        offsets.push(y * this.canvas.width + x);
        weights.push(256 * opacity * coverage);
      }
    }
    return { reach, columns: Int32Array.from(columns), offsets: Int32Array.from(offsets), weights: Int32Array.from(weights) };
  }

  /** Draw the dots in `rows`, and return false if some were skipped to keep a gesture smooth. */
  drawDots(screen, rows, colors, diameter, opacity, isMoving) {
    const { pixels, ratio, canvas: { width, height } } = this;
    const { reach, columns, offsets, weights } = this.stamp(diameter, opacity);
    let budget = isMoving ? MOVING_BUDGET : Infinity;
    for (let k = 0; k < rows.length; k++) {
      const row = rows[k], exactX = screen[2 * row] * ratio, exactY = screen[2 * row + 1] * ratio;
      if (!(exactX > -reach && exactX < width + reach && exactY > -reach && exactY < height + reach)) continue;
      if ((budget -= offsets.length) < 0) return false; // The rows are shuffled, so those so far are a sample.
      const x = exactX | 0, center = (exactY | 0) * width + x;
      const isAtEdge = x < reach || x >= width - reach || exactY < reach || exactY >= height - reach;
      // Red and blue are blended in one multiplication, and green in another.
      const redBlue = colors[row] & 0xff00ff, green = colors[row] & 0xff00;
      for (let j = 0; j < offsets.length; j++) {
        const at = center + offsets[j];
        if (isAtEdge && (x + columns[j] < 0 || x + columns[j] >= width || at < 0 || at >= pixels.length)) continue;
        const weight = weights[j], rest = 256 - weight, below = pixels[at] | 0;
        const newRedBlue = (Math.imul(redBlue, weight) + Math.imul(below & 0xff00ff, rest)) & 0xff00ff00;
        const newGreen = (Math.imul(green, weight) + Math.imul(below & 0xff00, rest)) & 0xff0000;
        pixels[at] = ((newRedBlue | newGreen) >>> 8) | 0xff000000;
      }
    }
    return true;
  }

  /** Draw a line through positions in CSS pixels. */
  drawLine(positions, color, width = 1.5) {
    const { context } = this;
    Object.assign(context, { strokeStyle: color, lineWidth: width, lineJoin: "round" });
    context.beginPath();
    for (const [x, y] of positions) context.lineTo(x, y);
    context.stroke();
  }

  /** Draw an arrow that stops `gap` short of both ends. */
  drawArrow([tailX, tailY], [headX, headY], gap) {
    if (Math.hypot(headX - tailX, headY - tailY) < 2 * gap + 4) return;
    const angle = Math.atan2(headY - tailY, headX - tailX);
    const step = ([x, y], length, turn = 0) => [x + length * Math.cos(angle + turn), y + length * Math.sin(angle + turn)];
    const tip = step([headX, headY], -gap);
    this.drawLine([step([tailX, tailY], gap), tip], "#999");
    this.drawLine([step(tip, -8, 0.4), tip, step(tip, -8, -0.4)], "#999");
  }

  /** Blank what lies left of a frame and below it, and draw the axes there. */
  drawFrame({ left, top, right, bottom }) {
    this.context.fillStyle = "#fff";
    this.context.fillRect(0, top, left, bottom);
    this.context.fillRect(0, bottom, right, this.canvas.height);
    this.drawLine([[left - 0.5, top], [left - 0.5, bottom], [right, bottom]], "#555", 1);
  }
}
