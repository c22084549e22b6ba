// The chart of an exchange's throughput.
import { byId } from "./dom.js";
import { bytes } from "./format.js";
import { begin, box, room, stroke, write } from "./pen.js";

const keyOf = (x) => JSON.stringify([x.query, x.id, x.stored]);
let histories = new Map(); // the times and rates seen, of each running exchange

export function remember(exchanges) {
  histories = new Map(exchanges.map((x) => [keyOf(x), [...(histories.get(keyOf(x)) ?? []).slice(-120), { at: Date.now(), rate: x.bytes_per_second }]]));
}

export function drawHistory(x) {
  const points = histories.get(keyOf(x));
  const width = Math.min(420, room()), height = 150, margin = 84, floor = height - 22, pen = begin(byId("history"), width, height);
  const now = points.at(-1).at, span = Math.max(5000, now - points[0].at), most = Math.max(1, ...points.map((p) => p.rate));
  const place = (p) => [width - 4 - ((now - p.at) / span) * (width - 4 - margin), floor - (p.rate / most) * (floor - 10)];
  box(pen, "calm", margin, 10, width - margin, floor - 10);
  write(pen, "ink", `${bytes(most)}/s`, margin - 6, 12, "right");
  write(pen, "ink", "0", margin - 6, floor, "right");
  write(pen, "quiet", `${Math.round(span / 1000)} s ago`, margin, height - 8, "left");
  write(pen, "quiet", "now", width, height - 8, "right");
  pen.beginPath();
  for (const p of points) pen.lineTo(...place(p));
  stroke(pen, "ink", 2);
  const [right, top] = place(points.at(-1));
  box(pen, "ink", right - 2, top - 2, 4, 4);
}
