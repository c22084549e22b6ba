// The grid of an exchange's channels. The pointer or the arrow keys pick one, whose figures are then spelt out.
import { byId, show } from "./dom.js";
import { count, exact, percent } from "./format.js";
import { begin, box, room, stroke, write } from "./pen.js";

const left = 52, top = 40, tallest = 420, bars = 44;
const canvas = byId("grid");

let drawn; // the exchange, its axes, and the channel that each cell shows
let cursor; // the producer and partition that are picked, if any are

// An axis gives each index a cell. Past what fits, several share one, which shows the worst.
function axis(length, space, largest, blamed) {
  const share = Math.ceil(length / (space / 4)), cells = Math.ceil(length / share);
  const size = Math.min(largest, Math.floor(space / cells));
  return { length, share, cells, size, blamed: new Set(blamed.filter((i) => i < length)), cell: (i) => Math.floor(i / share), middle: (i) => (Math.floor(i / share) + 0.5) * size };
}

// labels returns those to blame, and then others where there is room.
function labels(of, gap) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2((gap * of.share) / of.size)));
  const regular = Array.from({ length: Math.ceil(of.length / step) }, (_, i) => i * step), shown = [];
  for (const i of [...of.blamed, ...regular]) {
    if (shown.every((other) => Math.abs(of.middle(other) - of.middle(i)) >= gap)) shown.push(i);
  }
  return shown;
}

function drawCell(pen, c, x, y, width, height) {
  const roomy = width >= 110 && height >= 60, plot = roomy ? 22 : width;
  box(pen, "calm", x, y, width, height);
  box(pen, "blocked", x, y + height * (1 - c.blocked_share), plot, height * c.blocked_share);
  pen.beginPath();
  if (c.state !== "running" && c.state !== "flushing") {
    pen.moveTo(x, y + height);
    pen.lineTo(x + plot, y);
    stroke(pen, "faint", 1);
  } else if (c.starved_share >= 0.5) {
    pen.arc(x + plot / 2, y + height / 2, Math.min(4, plot / 4, height / 4), 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: pen.colours.starved }).fill();
  }
  if (roomy) {
    [`${count(c.rows_per_second)} rows/s`, `blocked ${percent(c.blocked_share)}`, `starved ${percent(c.starved_share)}`]
      .forEach((text, i) => write(pen, "ink", text, x + plot + 8, y + height / 2 + 16 * (i - 1), "left"));
  }
}

export function drawGrid(x) {
  if (drawn && ["query", "id", "stored"].some((field) => drawn.x[field] !== x[field])) cursor = undefined;
  // An open exchange does not know its producers in advance, and sums up those that have ended as producer -1.
  const producers = x.channels.reduce((n, c) => Math.max(n, c.producer + 1), Math.max(1, x.producers));
  const across = axis(x.partitions, Math.max(40, room() - left - 16), 140, x.findings.flatMap((f) => f.partitions ?? []));
  const down = axis(producers, tallest, 72, x.findings.flatMap((f) => f.producers ?? []));
  const bottom = top + down.cells * down.size, pen = begin(canvas, left + across.cells * across.size + 16, bottom + bars + 12);
  const corner = (c) => [left + across.cell(c.partition) * across.size, top + down.cell(c.producer) * down.size];
  canvas.ariaLabel = `${producers} producers by ${x.partitions} partitions. The arrow keys pick a channel.`;

  const worst = new Map(), rows = new Array(across.cells).fill(0);
  for (const c of x.channels) {
    const place = down.cell(c.producer) * across.cells + across.cell(c.partition);
    if (c.producer >= 0 && !(worst.get(place)?.blocked_share >= c.blocked_share)) worst.set(place, c);
    rows[across.cell(c.partition)] += c.rows;
  }
  drawn = { x, across, down, worst };
  for (const c of worst.values()) drawCell(pen, c, ...corner(c), across.size - 1, down.size - 1);
  const most = Math.max(1, ...rows);
  rows.forEach((n, i) => box(pen, "faint", left + i * across.size, bottom + 6 + bars * (1 - n / most), across.size - 1, (bars * n) / most));

  write(pen, "quiet", "partition →   producer ↓", 0, 7, "left");
  write(pen, "quiet", "rows", left - 8, bottom + bars, "right");
  for (const i of labels(across, 30)) write(pen, across.blamed.has(i) ? "blocked" : "ink", i, left + across.middle(i), top - 18);
  for (const i of labels(down, 14)) write(pen, down.blamed.has(i) ? "blocked" : "ink", i, left - 16, top + down.middle(i), "right");
  for (const i of across.blamed) write(pen, "blocked", "▼", left + across.middle(i), top - 6);
  for (const i of down.blamed) write(pen, "blocked", "▶", left - 7, top + down.middle(i));
  if (cursor) {
    pen.beginPath();
    pen.rect(...corner(cursor), across.size - 1, down.size - 1);
    stroke(pen, "link", 2);
  }
  show(byId("cell"), [cursor ? describe(x, cursor) : "Point at a cell, or tab here and use the arrow keys, for its exact figures."]);
}

function describe(x, { producer, partition }) {
  const c = x.channels.find((c) => c.producer === producer && c.partition === partition);
  const which = `Producer ${producer} to partition ${partition}`;
  if (!c) return `${which}: neither end is running.`;
  return `${which}, ${c.direct ? "direct" : c.type}, ${c.state}: ${exact(c.rows)} rows, ${exact(c.rows_per_second)} rows/s, ${exact(c.bytes_per_second)} bytes/s, `
    + `${exact(c.held)} bytes held, blocked ${percent(c.blocked_share)}, starved ${percent(c.starved_share)}.`;
}

function pick(producer, partition) {
  const within = (i, of) => Math.max(0, Math.min(of.length - 1, i));
  const next = { producer: within(producer, drawn.down), partition: within(partition, drawn.across) };
  if (next.producer === cursor?.producer && next.partition === cursor?.partition) return;
  cursor = next;
  drawGrid(drawn.x);
}

function point({ offsetX, offsetY }) {
  const { across, down, worst } = drawn, column = Math.floor((offsetX - left) / across.size), row = Math.floor((offsetY - top) / down.size);
  if (column < 0 || column >= across.cells || row < 0 || row >= down.cells) return;
  const c = worst.get(row * across.cells + column);
  pick(c?.producer ?? row * down.share, c?.partition ?? column * across.share);
}

// A screen reader says the figures when a key picks a channel, and not each time that they change.
function press(event) {
  const step = event.shiftKey ? 10 : 1;
  const move = {
    ArrowLeft: [0, -step], ArrowRight: [0, step], ArrowUp: [-step, 0], ArrowDown: [step, 0],
    Home: [0, -Infinity], End: [0, Infinity], PageUp: [-Infinity, 0], PageDown: [Infinity, 0],
  }[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  pick((cursor?.producer ?? 0) + move[0], (cursor?.partition ?? 0) + move[1]);
  show(byId("spoken"), [byId("cell").textContent]);
}

canvas.addEventListener("pointermove", point);
canvas.addEventListener("pointerdown", point);
canvas.addEventListener("keydown", press);
canvas.addEventListener("focus", () => cursor ?? pick(0, 0));
