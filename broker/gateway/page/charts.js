import { bytes, count, percent } from "./format.js";

const ink = "#1c2430", faint = "#8893a1", calm = "#f2f4f7", blocked = "#b8400a", starved = "#4d94d6";
const left = 52, top = 40, widest = 1100, tallest = 420, bars = 44;

function begin(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
}

function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

function write(pen, colour, text, x, y, textAlign = "center") {
  Object.assign(pen, { fillStyle: colour, textAlign }).fillText(text, x, y);
}

// An axis gives each index a cell. Past what fits, several share one, which shows the worst.
function axis(length, room, largest, blamed) {
  const share = Math.ceil(length / (room / 4)), cells = Math.ceil(length / share);
  const size = Math.min(largest, Math.floor(room / cells));
  return { length, share, cells, size, blamed: new Set(blamed), cell: (i) => Math.floor(i / share), middle: (i) => (Math.floor(i / share) + 0.5) * size };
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
  const roomy = width >= 100 && height >= 60, plot = roomy ? 22 : width;
  box(pen, calm, x, y, width, height);
  box(pen, blocked, x, y + height * (1 - c.blocked_share), plot, height * c.blocked_share);
  pen.beginPath();
  if (c.state !== "running" && c.state !== "flushing") {
    pen.moveTo(x, y + height);
    pen.lineTo(x + plot, y);
    Object.assign(pen, { strokeStyle: faint }).stroke();
  } else if (c.starved_share >= 0.5) {
    pen.arc(x + plot / 2, y + height / 2, Math.min(4, plot / 4, height / 4), 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: starved }).fill();
  }
  if (roomy) {
    [`${count(c.rows_per_second)} rows/s`, `blocked ${percent(c.blocked_share)}`, `starved ${percent(c.starved_share)}`]
      .forEach((text, i) => write(pen, ink, text, x + plot + 8, y + height / 2 + 16 * (i - 1), "left"));
  }
}

export function drawGrid(canvas, x, caption) {
  const across = axis(x.partitions, widest, 140, x.findings.flatMap((f) => f.partitions ?? []));
  const down = axis(x.producers, tallest, 72, x.findings.flatMap((f) => f.producers ?? []));
  const bottom = top + down.cells * down.size, pen = begin(canvas, left + across.cells * across.size + 16, bottom + bars + 12);
  canvas.ariaLabel = `${x.producers} producers by ${x.partitions} partitions`;

  const worst = new Map(), rows = new Array(across.cells).fill(0);
  for (const c of x.channels) {
    const place = down.cell(c.producer) * across.cells + across.cell(c.partition);
    if (!(worst.get(place)?.blocked_share >= c.blocked_share)) worst.set(place, c);
    rows[across.cell(c.partition)] += c.rows;
  }
  for (const c of worst.values()) {
    drawCell(pen, c, left + across.cell(c.partition) * across.size, top + down.cell(c.producer) * down.size, across.size - 1, down.size - 1);
  }
  const most = Math.max(1, ...rows);
  rows.forEach((n, i) => box(pen, faint, left + i * across.size, bottom + 6 + bars * (1 - n / most), across.size - 1, (bars * n) / most));

  write(pen, faint, "partition →   producer ↓", 0, 7, "left");
  write(pen, faint, "rows", left - 8, bottom + bars, "right");
  for (const i of labels(across, 30)) write(pen, across.blamed.has(i) ? blocked : ink, i, left + across.middle(i), top - 18);
  for (const i of labels(down, 14)) write(pen, down.blamed.has(i) ? blocked : ink, i, left - 16, top + down.middle(i), "right");
  for (const i of across.blamed) write(pen, blocked, "▼", left + across.middle(i), top - 6);
  for (const i of down.blamed) write(pen, blocked, "▶", left - 7, top + down.middle(i));

  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const column = Math.floor((offsetX - left) / across.size);
    const c = column >= 0 && column < across.cells && worst.get(Math.floor((offsetY - top) / down.size) * across.cells + column);
    caption.textContent = c ? `Producer ${c.producer} to partition ${c.partition}, ${c.type}, ${c.state}: ${count(c.rows_per_second)} rows/s, `
      + `${bytes(c.held)} held, blocked ${percent(c.blocked_share)}, starved ${percent(c.starved_share)}` : "";
  };
}

export function drawHistory(canvas, points) {
  const width = 420, height = 150, margin = 84, floor = height - 22, pen = begin(canvas, width, height);
  const now = points.at(-1).at, span = Math.max(5000, now - points[0].at), most = Math.max(1, ...points.map((p) => p.rate));
  const place = (p) => [width - 4 - ((now - p.at) / span) * (width - 4 - margin), floor - (p.rate / most) * (floor - 10)];
  box(pen, calm, margin, 10, width - margin, floor - 10);
  write(pen, ink, `${bytes(most)}/s`, margin - 6, 12, "right");
  write(pen, ink, "0", margin - 6, floor, "right");
  write(pen, faint, `${Math.round(span / 1000)} s ago`, margin, height - 8, "left");
  write(pen, faint, "now", width, height - 8, "right");
  pen.beginPath();
  for (const p of points) pen.lineTo(...place(p));
  Object.assign(pen, { strokeStyle: ink, lineWidth: 2 }).stroke();
  const [x, y] = place(points.at(-1));
  box(pen, ink, x - 2, y - 2, 4, 4);
}
