// A result as a table, live if it is a subscription's, and as a plot if it goes by time.

const SHOWN_ROWS = 1000;
const LIVE_ROWS = 100000;
const MOST_SERIES = 6;
const REDRAW_MS = 200;

export function element(name, className = '', ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children);
  return made;
}

export function shape(name, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

export const brief = (number) => number.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 4 });

export class Result {
  node = element('div', 'result');
  #rows = [];
  // Of a subscription: each distinct row with its copies, and the changes of the open version.
  #live = null;
  #pending = [];
  #version = null;
  #timer = null;

  constructor(columns, isLive) {
    this.columns = isLive ? columns.slice(2) : columns;
    if (isLive) this.#live = new Map();
  }

  add(rows) {
    const target = this.#live ? this.#pending : this.#rows;
    for (const row of rows) target.push(row);
    if (this.#live && this.#live.size + target.length > LIVE_ROWS) {
      throw new Error(`a live table holds at most ${LIVE_ROWS} rows; subscribe to a query with a LIMIT`);
    }
  }

  // Only whole versions are shown.
  endVersion(version) {
    for (const [, diff, ...row] of this.#pending.splice(0)) {
      const key = JSON.stringify(row);
      const copies = (this.#live.get(key)?.copies ?? 0) + Number(diff);
      if (copies) this.#live.set(key, { row, copies, isFresh: this.#version !== null });
      else this.#live.delete(key);
    }
    this.#version = version;
    this.#timer ??= setTimeout(() => this.finish(), REDRAW_MS);
  }

  finish() {
    clearTimeout(this.#timer);
    this.#timer = null;
    const fresh = new Set();
    let count = this.#rows.length;
    if (this.#live) {
      const entries = [...this.#live.values()].sort((a, b) => this.#compare(a.row, b.row));
      count = entries.reduce((sum, { copies }) => sum + copies, 0);
      this.#rows = entries.flatMap(({ row, copies }) => Array(Math.min(copies, SHOWN_ROWS)).fill(row));
      for (const entry of entries.filter(({ isFresh }) => isFresh)) fresh.add(entry.row), (entry.isFresh = false);
    }
    const notes = [`${count} ${count === 1 ? 'row' : 'rows'}`];
    if (count > SHOWN_ROWS) notes.push(`the table shows the first ${SHOWN_ROWS}`);
    if (this.#live) notes.push(`as of version ${this.#version}`);
    const scrolled = this.node.querySelector('.rows')?.scrollTop ?? 0;
    const rows = element('div', 'rows', table(this.columns, this.#rows.slice(0, SHOWN_ROWS), fresh));
    this.node.replaceChildren(...plot(this.columns, this.#rows), rows, element('p', 'note', notes.join(', ')));
    rows.scrollTop = scrolled;
  }

  #compare(a, b) {
    const place = a.findIndex((value, at) => value !== b[at]);
    if (place < 0) return 0;
    if (a[place] === null || b[place] === null) return a[place] === null ? 1 : -1;
    return this.columns[place].kind === 'number' ? a[place] - b[place] : a[place] < b[place] ? -1 : 1;
  }
}

function table(columns, rows, fresh) {
  const cell = (value, place) => element('td', columns[place].kind + (value === null ? ' null' : ''), value ?? 'NULL');
  return element(
    'table', '',
    element('thead', '', element('tr', '', ...columns.map(({ name, kind }) => element('th', kind, name)))),
    element('tbody', '', ...rows.map((row) => element('tr', fresh.has(row) ? 'fresh' : '', ...row.map(cell)))),
  );
}

// A time as its clock shows it, whatever its zone.
const clockOf = (text) => Date.parse(`${/^[\d-]{10}( [\d:.]+)?/.exec(text)?.[0]}Z`.replace(/^(.{10})Z/, '$1 00:00Z').replace(' ', 'T'));

// One for each number column, and each set of values in the text columns.
function seriesOf(columns, rows) {
  const places = (wanted) => columns.flatMap(({ kind }, place) => (kind === wanted ? [place] : []));
  const [[time], labels, numbers] = ['time', 'text', 'number'].map(places);
  const all = new Map();
  for (const row of time === undefined ? [] : rows) {
    for (const place of numbers) {
      const point = [clockOf(row[time]), parseFloat(row[place])];
      const name = [...labels.map((label) => row[label] ?? 'NULL'), columns[place].name].join(' ');
      if (point.every(Number.isFinite)) (all.get(name) ?? all.set(name, []).get(name)).push(point);
    }
  }
  const goes = (points, sign) => points.every(([at], place) => !place || sign * (at - points[place - 1][0]) >= 0);
  const series = [...all].sort(([a], [b]) => (a < b ? -1 : 1));
  const isOrdered = series.every(([, points]) => goes(points, 1) || goes(points, -1));
  return isOrdered && series.some(([, points]) => points.length > 1) ? series : [];
}

// A range of four round steps that holds the given one.
function roundedOut(least, most) {
  const unit = 10 ** Math.floor(Math.log10((most - least || Math.abs(most) || 1) / 4));
  const ranges = [1, 2, 2.5, 5, 10, 20].map((size) => [0, 4].map((steps) => (Math.floor(least / (size * unit)) + steps) * size * unit));
  return ranges.find(([, high]) => high >= most) ?? [least, most];
}

function plot(columns, rows) {
  const all = seriesOf(columns, rows);
  const series = all.slice(0, MOST_SERIES);
  if (!series.length) return [];
  const [width, height, left, top, bottom] = [960, 190, 56, 8, 22];
  const points = series.flatMap(([, own]) => own);
  const [[first, last], values] = [0, 1].map((axis) =>
    points.reduce(([least, most], point) => [Math.min(least, point[axis]), Math.max(most, point[axis])], [Infinity, -Infinity]));
  const [low, high] = roundedOut(...values);
  const x = (at) => left + ((at - first) / (last - first || 1)) * (width - left - 4);
  const y = (value) => top + ((high - value) / (high - low || 1)) * (height - top - bottom);
  const drawing = shape('svg', { viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': 'The values over time' });
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const [value, at] = [low + share * (high - low), first + share * (last - first)];
    const clock = new Date(at).toISOString().slice(0, last - first > 3600e3 ? 16 : 19).replace('T', ' ');
    drawing.append(
      shape('line', { class: 'grid', x1: left, x2: width, y1: y(value), y2: y(value) }),
      shape('text', { x: left - 6, y: y(value) + 4, 'text-anchor': 'end' }, brief(value)),
      shape('text', { x: x(at), y: height - 4, 'text-anchor': { 0: 'start', 1: 'end' }[share] ?? 'middle' }, clock),
    );
  }
  series.forEach(([, own], place) => {
    const line = own.map(([at, value]) => `${x(at).toFixed(1)},${y(value).toFixed(1)}`).join('L');
    drawing.append(shape('path', { class: `series-${place}`, d: `M${line}h0` }));
  });
  const legend = series.map(([name], place) => element('span', `series-${place}`, `━ ${name}`));
  if (all.length > series.length) legend.push(element('span', 'note', `and ${all.length - series.length} more`));
  return [element('div', 'plot', drawing, ...legend)];
}
