// The values of each point: searching them, showing them on a card, and saving them as CSV.

const EXCERPT_LENGTH = 420; // characters of a text on a card that is not pinned

/** Return the typed array whose bytes are in a string of base64, or null for null. */
function unpack(text, Type) {
  if (text === null) return null;
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return new Type(bytes.buffer);
}

/** Return a pattern that finds a query in any case, and with any white space between its words. */
function toPattern(query) {
  const words = query.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return query.trim() ? new RegExp(`(${words.join("\\s+")})`, "iu") : null;
}

/** Return an element with a text, in which the matches of a pattern are marked. */
function highlight(text, pattern) {
  const span = element("span");
  (pattern ? text.split(pattern) : [text]).forEach((part, i) => span.append(i % 2 ? element("mark", part) : part));
  return span;
}

/** Return the start of a long text, or the part around the first match if that comes later. */
function excerpt(text, pattern) {
  const match = pattern ? text.search(pattern) : 0;
  const start = match > EXCERPT_LENGTH * 0.7 ? match - EXCERPT_LENGTH / 3 : 0, end = start + EXCERPT_LENGTH;
  return (start ? "… " : "") + text.slice(start, end).replace(/\s+/g, " ") + (end < text.length ? " …" : "");
}

class Table {
  constructor({ columns, formulaPattern, numberPattern }, points) {
    this.columns = columns.map(({ name, role, cells, indices }) => {
      const indexOf = unpack(indices, Uint32Array);
      return { name, role, cells, at: indexOf ? (row) => cells[indexOf[row]] : (row) => cells[row] };
    });
    this.points = points;
    this.names = this.columns.find(({ role }) => role === "name");
    this.texts = this.columns.find(({ role }) => role === "text");
    this.searched = [this.names, this.texts].filter(Boolean);
    this.formula = new RegExp(`^(?:${formulaPattern})`);
    this.number = new RegExp(`^(?:${numberPattern})?$`);
  }

  matches(row, pattern) {
    return this.searched.some((column) => pattern.test(column.at(row)));
  }

  /** Return the elements of a point's card: its name, its other values, and its text. */
  describe(row, pattern, isWhole, axes) {
    const shown = (text) => highlight(isWhole ? text : excerpt(text, pattern), pattern);
    const coordinates = (axes ?? []).map((name, axis) => [name, String(+this.points[2 * row + axis].toPrecision(5))]);
    const values = this.columns.filter(({ role }) => !role || role === "label").map(({ name, at }) => [name, at(row)]);
    const regions = new Set(this.columns.filter(({ role }) => role === "region").map(({ at }) => at(row)).filter(Boolean));
    const entries = [...coordinates, ...values, ["region", [...regions].join(" › ")]].filter(([name, value]) => name && value);
    const name = this.names?.at(row), text = this.texts?.at(row);
    if (!name && !text && !entries.length) entries.push(["row", String(row)]);
    return [
      ...(name ? [element("b", shown(name))] : []),
      element("dl", ...entries.flatMap(([name, value]) => [element("dt", name), element("dd", isWhole ? value : excerpt(value))])),
      ...(text ? [element("p", shown(text))] : []),
    ];
  }

  /** Return rows as a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe. */
  toCsv(rows) {
    const quote = (text) => `"${((this.formula.test(text) ? "'" : "") + text).replaceAll('"', '""')}"`;
    const writers = this.columns.map(({ cells, at }) => {
      const areNumbers = cells.every((cell) => this.number.test(cell) && !cell.includes(","));
      return areNumbers ? at : (row) => quote(at(row));
    });
    const header = ["row", "x", "y", ...this.columns.map(({ name }) => quote(name))];
    const lines = Array.from(rows, (row) => [row, this.points[2 * row], this.points[2 * row + 1], ...writers.map((write) => write(row))]);
    // Excel needs the byte-order mark to read UTF-8.
    return new Blob(["\ufeff", ...[header, ...lines].map((cells) => `${cells.join(",")}\r\n`)], { type: "text/csv" });
  }
}
