// The part of the plane that is on the screen. All positions here are in CSS pixels.

const MIN_ZOOM = 0.5, MAX_ZOOM = 1e5;

/** Return the least and greatest finite value of `values[first]`, `values[first + step]`, ... */
function range(values, first = 0, step = 1) {
  let low = Infinity, high = -Infinity;
  for (let i = first; i < values.length; i += step) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return [low, high];
}

class View {
  /** `points` holds each x and y. Without `axes`, both have the same scale. */
  constructor(points, intervals, axes, padding) {
    const [lowEnd, highEnd] = range(intervals ?? []), [left, right] = range(points, 0, 2);
    this.limits = [[Math.min(left, lowEnd), Math.max(right, highEnd)], range(points, 1, 2)];
    this.axes = axes;
    this.padding = padding;
    this.reset();
  }

  reset() {
    this.zoom = 1;
    this.center = this.limits.map(([low, high]) => low / 2 + high / 2);
  }

  resize(width, height) {
    const left = this.axes?.[1] ? 70 : 0, bottom = height - (this.axes ? 44 : 0);
    Object.assign(this, { width, height, frame: { left, top: 0, right: width, bottom } });
    const room = [width - left, bottom].map((side) => Math.max(1, side) / (1 + 2 * this.padding));
    const scales = this.limits.map(([low, high], axis) => room[axis] / (high - low));
    const fitted = this.axes ? scales : scales.map(() => Math.min(...scales));
    this.fullScales = fitted.map((scale) => (isFinite(scale) ? scale : 100));
    this.middle = [(left + width) / 2, bottom / 2];
  }

  get scaleX() { return this.fullScales[0] * this.zoom; }
  get scaleY() { return -this.fullScales[1] * this.zoom; }
  toX(x) { return this.middle[0] + (x - this.center[0]) * this.scaleX; }
  toY(y) { return this.middle[1] + (y - this.center[1]) * this.scaleY; }
  toScreen([x, y]) { return [this.toX(x), this.toY(y)]; }

  toData([x, y]) {
    return [this.center[0] + (x - this.middle[0]) / this.scaleX, this.center[1] + (y - this.middle[1]) / this.scaleY];
  }

  /** Fill `screen` with the x and y of each point. */
  project(points, screen) {
    const { scaleX, scaleY, center: [x, y], middle: [middleX, middleY] } = this;
    for (let i = 0; i < points.length; i += 2) {
      screen[i] = middleX + (points[i] - x) * scaleX;
      screen[i + 1] = middleY + (points[i + 1] - y) * scaleY;
    }
  }

  pan(dx, dy) {
    this.center = this.toData([this.middle[0] - dx, this.middle[1] - dy]);
  }

  /** Zoom by a factor, and keep what is at a position in its place. */
  zoomAt(position, factor) {
    const fixed = this.toData(position);
    this.zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, this.zoom * factor));
    const [x, y] = this.toScreen(fixed);
    this.pan(position[0] - x, position[1] - y);
  }

  /** Show the given points, at a zoom of at most `maxZoom`. */
  fit(points, maxZoom) {
    const limits = [0, 1].map((axis) => range(points, axis, 2));
    const room = [this.frame.right - this.frame.left, this.frame.bottom];
    const zooms = limits.map(([low, high], axis) => (0.8 * room[axis]) / ((high - low) * this.fullScales[axis]));
    this.center = limits.map(([low, high]) => low / 2 + high / 2);
    this.zoom = Math.max(1, Math.min(maxZoom, ...zooms));
  }

  /** Return round values along an axis, about 90 pixels apart. */
  ticks(axis, leastStep) {
    const { left, top, right, bottom } = this.frame;
    const low = this.toData([left, bottom])[axis], high = this.toData([right, top])[axis];
    const wanted = Math.max(leastStep, 70 / (this.fullScales[axis] * this.zoom));
    const power = 10 ** Math.floor(Math.log10(wanted));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= wanted);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => +((first + i) * step).toPrecision(12));
  }
}
