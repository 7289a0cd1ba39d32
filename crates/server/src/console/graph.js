// The graph of relations and of the fragments between them, from left to right.
import { brief, element, shape } from './results.js';

const [WIDTH, HEIGHT, ACROSS, DOWN] = [150, 42, 184, 54];
const LONGEST_LABEL = 19;
// A graph that is still too wide scrolls.
const SMALLEST_SCALE = 0.65;

// The rows that each fragment had taken at the last drawing.
let before = { at: 0, rows: new Map() };

function nodesOf(relations) {
  const now = { at: performance.now(), rows: new Map() };
  const nodes = new Map();
  for (const relation of relations) {
    const keyOf = (id) => `${relation.id}/${id}`;
    const feeding = new Set(relation.fragments.flatMap(({ upstream }) => upstream));
    for (const { id, operators, relations: read, upstream, rows } of relation.fragments) {
      const rate = (Math.max(0, rows - (before.rows.get(keyOf(id)) ?? rows)) * 1000) / (now.at - before.at);
      now.rows.set(keyOf(id), rows);
      const kinds = operators.map((text) => /^(\w+ join|\w*)/i.exec(text)[0].toLowerCase());
      const telling = kinds.filter((kind) => !['scan', 'project', 'filter', 'materialize'].includes(kind));
      nodes.set(keyOf(id), {
        className: 'fragment', title: [...new Set(telling.length ? telling : kinds.slice(0, 1))].join(', '), rate,
        note: `${brief(rate < 10 ? Math.ceil(rate * 10) / 10 : Math.round(rate))} rows/s`, detail: operators.join('\n'),
        inputs: [...read.map(String), ...upstream.map(keyOf)],
      });
    }
    nodes.set(String(relation.id), {
      className: relation.error ? 'relation failing' : 'relation', title: relation.name,
      note: relation.kind, detail: relation.error ?? relation.name,
      inputs: relation.fragments.filter(({ id }) => !feeding.has(id)).map(({ id }) => keyOf(id)),
    });
  }
  before = now;
  const all = [...nodes.values()];
  for (const node of all) node.inputs = node.inputs.map((key) => nodes.get(key)).filter(Boolean);
  const read = new Set(all.flatMap(({ inputs }) => inputs));
  return all.filter((node) => node.inputs.length || read.has(node));
}

// Each node stands right of its inputs, and as level with them as there is room for.
function layOut(nodes) {
  const depthOf = (node) => (node.column ??= Math.max(-1, ...node.inputs.map(depthOf)) + 1);
  const columns = [];
  for (const node of nodes) (columns[depthOf(node)] ??= []).push(node);
  const level = ({ inputs }) => inputs.reduce((sum, { row }) => sum + row, 0) / (inputs.length || 1);
  for (const column of columns) {
    let free = 0;
    for (const node of column.sort((a, b) => level(a) - level(b))) free = (node.row = Math.max(free, Math.floor(level(node)))) + 1;
  }
  for (const node of nodes) [node.x, node.y] = [1 + node.column * ACROSS, 1 + node.row * DOWN];
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const d = `M${x1},${y1}C${x1 + 24},${y1} ${x2 - 24},${y2} ${x2},${y2}m-5,-4l5,4l-5,4`;
  return shape('path', { class: (to.rate ?? from.rate) ? 'edge busy' : 'edge', d });
}

function box({ className, title, note, detail, x, y }) {
  const label = title.length > LONGEST_LABEL ? `${title.slice(0, LONGEST_LABEL - 1)}…` : title;
  return shape(
    'g', { class: `node ${className}`, transform: `translate(${x},${y})` },
    shape('title', {}, detail),
    shape('rect', { width: WIDTH, height: HEIGHT, rx: 5 }),
    shape('text', { class: 'title', x: 8, y: 17 }, label),
    shape('text', { x: 8, y: 33 }, note),
  );
}

export function drawGraph(container, relations) {
  const nodes = nodesOf(relations);
  if (!nodes.length) return container.replaceChildren(element('span', 'note', 'There is no materialized view yet.'));
  layOut(nodes);
  const [width, height] = [Math.max(...nodes.map(({ x }) => x)) + WIDTH + 1, Math.max(...nodes.map(({ y }) => y)) + HEIGHT + 1];
  const edges = nodes.flatMap((node) => node.inputs.map((input) => edge(input, node)));
  const scale = Math.max(SMALLEST_SCALE, Math.min(1, container.clientWidth / width));
  const size = { width: Math.floor(width * scale), height: Math.ceil(height * scale), viewBox: `0 0 ${width} ${height}` };
  container.replaceChildren(shape('svg', { ...size, role: 'img', 'aria-label': 'Views and their fragments' }, ...edges, ...nodes.map(box)));
}
